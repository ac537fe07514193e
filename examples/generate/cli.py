"""Stream a language model's greedy answer to a prompt, and report its speed."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from examples.generate.chat import folder_chat
from examples.generate.gguf_file import GgufFile
from examples.generate.sources import locate
from examples.support.model_files import ModelError

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ("f32", "bf16", "f16", "int8", "int4")
NOTES = {
    "max_tokens": "stopped at --max-tokens",
    "full": "stopped because the KV cache is full: the model's context holds no more tokens",
}


def replies(program: Path, model: Path, request: Mapping[str, object]) -> Iterator[dict[str, Any]]:
    """Run the C++ decoder, which reports its own errors on stderr, and yield its lines."""
    with subprocess.Popen(
        [program, model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin and process.stdout
        with process.stdin:
            json.dump(request, process.stdin)
        yield from map(json.loads, process.stdout)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, program)


def report(summary: Mapping[str, Any]) -> None:
    if note := NOTES.get(summary["stopped"]):
        print(note, file=sys.stderr)
    for phase in ("prefill", "decode"):
        tokens, seconds = summary[phase]
        if tokens:
            print(f"{phase}: {tokens} tokens, {tokens / seconds:.1f} a second", file=sys.stderr)


def answer(program: Path, model: Path, prompt: str, max_tokens: int, weights: str | None) -> None:
    request: dict[str, object]
    if model.is_dir():
        chat, request = folder_chat(model), {"weights": weights or "f32"}
    else:
        file = GgufFile(model)
        request, chat = {"gguf": file.index()}, file.chat()
        del file  # Its metadata can take hundreds of megabytes.
    tokens = chat.tokenize(prompt)
    text = chat.tokenizer.decode_stream(tokens, skip_special_tokens=True)
    request |= {"prompt": tokens, "max_tokens": max_tokens, "stop_at": chat.end_tokens}
    for reply in replies(program, model, request):
        if "token" in reply:
            print(text.step(reply["token"]) or "", end="", flush=True)
        else:
            print(flush=True)
            report(reply)


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run example generate", description=__doc__)
    parser.add_argument("prompt", metavar="PROMPT", help="in quotes")
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--weights", choices=PRECISIONS, help="for a folder; default: f32")
    parser.add_argument(
        "--model",
        default=REPOSITORY,
        help="a folder, FILE.gguf, a repository of the Hugging Face hub, or REPOSITORY:FILE.gguf"
        f" (default: {REPOSITORY})",
    )
    arguments = parser.parse_args(words)
    if not arguments.prompt.strip():
        parser.error("the prompt is empty")
    if not 0 < arguments.max_tokens < 2**63:
        parser.error(f"--max-tokens is {arguments.max_tokens}, expected a positive 64-bit number")
    return arguments


def main(program: Path, words: Sequence[str]) -> None:
    arguments = parse_arguments(words)
    try:
        model = locate(arguments.model)
        if arguments.weights and not model.is_dir():
            raise ModelError("--weights is for a folder: a GGUF file runs in the types that it has")
        answer(program, model, arguments.prompt, arguments.max_tokens, arguments.weights)
    except (ModelError, UnicodeError) as error:
        sys.exit(f"generate: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode if error.returncode > 0 else f"generate: {error}")
    except BrokenPipeError:  # The reader has gone, as `head` does; so has what is left to flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
