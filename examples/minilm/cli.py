"""Print how alike sentences are in meaning: the cosine of their all-MiniLM-L6-v2 embeddings."""

import argparse
import json
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from examples.minilm.vocabulary import check_readable
from examples.minilm.windows import windows_of
from examples.support.command import Parser, replies, reporting_errors, using_precision
from examples.support.model_files import model_folder, read_tokenizer

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "model.safetensors")


def embed(program: Path, folder: Path, tokens: list[list[int]]) -> list[list[float]]:
    (embeddings,) = replies([program, folder], json.dumps(tokens).encode())
    return list(embeddings)


def embed_texts(program: Path, folder: Path, texts: Sequence[str]) -> NDArray[np.float64]:
    """Return a unit vector for each text: the mean of its windows', weighted by their lengths."""
    tokenizer = read_tokenizer(folder)
    check_readable(tokenizer, texts)
    windows = [windows_of(tokenizer, text) for text in texts]
    embeddings = iter(np.array(embed(program, folder, list(chain.from_iterable(windows)))))
    sums = np.array([sum(len(window) * next(embeddings) for window in own) for own in windows])
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="./run example minilm", description=__doc__)
    parser.add_argument("sentences", nargs="*", metavar="SENTENCE", help="two or more")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"a folder with {', '.join(FILES)} (default: download {REPOSITORY})",
    )
    parser.add_precision()
    arguments = parser.parse_with_texts(words, "sentences")
    if not arguments.sentences[1:]:
        parser.error("give at least two sentences, each in quotes")
    return arguments


def main(program: Path, words: Sequence[str]) -> None:
    with reporting_errors("minilm"):
        arguments = parse_arguments(words)
        folder = model_folder(arguments.model, REPOSITORY, FILES)
        with using_precision(arguments.precision):
            embeddings = embed_texts(program, folder, arguments.sentences)
        names = [repr(sentence) for sentence in arguments.sentences]
        for at, first in enumerate(names):
            cosines = (embeddings[at + 1 :] @ embeddings[at]).tolist()
            for cosine, second in zip(cosines, names[at + 1 :], strict=True):
                print(f"{cosine:7.4f}  {first}  {second}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
