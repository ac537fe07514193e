"""Print how alike sentences are in meaning: the cosine of their all-MiniLM-L6-v2 embeddings."""

import argparse
import itertools
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Truncation

from examples.support.model_files import ModelError, model_folder, read_tokenizer

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
MAX_TOKENS = 256  # where sentence-transformers cuts this model's input


def tokenize(folder: Path, sentences: Sequence[str]) -> list[list[int]]:
    """Return each sentence's tokens, unpadded."""
    encodings = read_tokenizer(folder).encode_batch(
        sentences, padding=None, truncation=Truncation(max_length=MAX_TOKENS)
    )
    return [encoding.ids for encoding in encodings]


def embed(program: Path, folder: Path, tokens: list[list[int]]) -> list[list[float]]:
    """Run the C++ forward pass, which reports its own errors on stderr."""
    result = subprocess.run(
        [program, folder], input=json.dumps(tokens), stdout=subprocess.PIPE, text=True, check=True
    )
    embeddings: list[list[float]] = json.loads(result.stdout)
    return embeddings


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run example minilm", description=__doc__)
    parser.add_argument("sentences", nargs="+", metavar="SENTENCE", help="two or more")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"a folder with {', '.join(FILES)} (default: download {REPOSITORY})",
    )
    arguments = parser.parse_intermixed_args(words)
    if not arguments.sentences[1:]:
        parser.error("give at least two sentences, each in quotes")
    return arguments


def main(program: Path, words: Sequence[str]) -> None:
    arguments = parse_arguments(words)
    try:
        folder = model_folder(arguments.model, REPOSITORY, FILES)
        embeddings = embed(program, folder, tokenize(folder, arguments.sentences))
    except (ModelError, UnicodeError) as error:
        sys.exit(f"minilm: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode if error.returncode > 0 else f"minilm: {error}")

    embedded = zip(arguments.sentences, embeddings, strict=True)
    for (first, u), (second, v) in itertools.combinations(embedded, 2):
        cosine = sum(a * b for a, b in zip(u, v, strict=True))
        print(f"{cosine:7.4f}  {first!r}  {second!r}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
