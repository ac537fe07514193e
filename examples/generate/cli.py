"""Stream a language model's greedy answers to prompts, and report its speed."""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from examples.generate.folder import folder_chat, folder_settings
from examples.generate.gguf_file import GgufFile
from examples.generate.output import Output
from examples.support import command
from examples.support.command import WEIGHT_TYPES, Parser, reporting_errors, using_precision
from examples.support.model_files import ModelError
from examples.support.sources import locate

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHES = ("f32", "f16", "int8")


def replies(program: Path, model: Path, request: Mapping[str, object]) -> Iterator[dict[str, Any]]:
    """Run the C++ program. For a GGUF file, the request must hold its index."""
    settings = {"settings": folder_settings(model)} if model.is_dir() else {}
    return command.replies([program, model], json.dumps({**request, **settings}).encode())


def answer(program: Path, model: Path, arguments: argparse.Namespace) -> None:
    request: dict[str, object]
    if model.is_dir():
        chat, request = folder_chat(model), {"weights": arguments.weights or "f32"}
    else:
        file = GgufFile(model)
        request, chat = {"gguf": file.index()}, file.chat()
        del file  # Its metadata can take hundreds of megabytes.
    tokens = [chat.tokenize(prompt) for prompt in arguments.prompts]
    request |= {"prompts": tokens, "stop_at": chat.end_tokens, "progress": sys.stderr.isatty()}
    for key in ("max_tokens", "cache", "batch", "reproducible"):
        request[key] = getattr(arguments, key)
    output = Output(chat, arguments.prompts, tokens)
    try:
        for reply in replies(program, model, request):
            output.take(reply)
    finally:
        output.clear_progress()


def prompts_in(name: str) -> list[str]:
    try:
        data = Path(name).read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{name}: {error.strerror}") from error
    except UnicodeError as error:
        raise argparse.ArgumentTypeError(f"{name} is not UTF-8 or UTF-16: {error}") from error
    if not text.strip():
        raise argparse.ArgumentTypeError(f"{name} holds no prompt")
    return [line.strip() for line in re.split("[\r\n]", text) if line.strip()]


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="./run example generate", description=__doc__)
    parser.add_argument("prompts", nargs="*", metavar="PROMPT", help="each in quotes")
    parser.add_argument(
        "--file", type=prompts_in, action="extend", help="more prompts, one on each line"
    )
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--weights", choices=WEIGHT_TYPES, help="for a folder; default: f32")
    parser.add_argument(
        "--model",
        default=REPOSITORY,
        help="a folder, FILE.gguf, a repository of the Hugging Face hub, or REPOSITORY:FILE.gguf"
        f" (default: {REPOSITORY})",
    )
    parser.add_argument(
        "--cache",
        choices=CACHES,
        default="f32",
        help="its type; int8 also lets attention multiply integers. Default: f32",
    )
    parser.add_argument(
        "--batch", type=int, default=16, metavar="N", help="the most prompts at once; default: 16"
    )
    parser.add_argument(
        "--reproducible", action="store_true", help="the same answer in any batch, on any threads"
    )
    parser.add_precision()
    arguments = parser.parse_with_texts(words, "prompts")
    arguments.prompts += arguments.file or []
    if not arguments.prompts:
        parser.error("a PROMPT or --file is needed")
    for number, prompt in enumerate(arguments.prompts, 1):
        if not prompt.strip():
            parser.error(
                f"{f'prompt {number}' if arguments.prompts[1:] else 'the prompt'} is empty"
            )
    for name, count in (("--max-tokens", arguments.max_tokens), ("--batch", arguments.batch)):
        if not 0 < count < 2**63:
            parser.error(f"{name} is {count}, expected a positive 64-bit number")
    return arguments


def main(program: Path, words: Sequence[str]) -> None:
    with reporting_errors("generate"):
        arguments = parse_arguments(words)
        model = locate(arguments.model)
        if arguments.weights and not model.is_dir():
            raise ModelError("--weights is for a folder: a GGUF file runs in the types that it has")
        with using_precision(arguments.precision):
            answer(program, model, arguments)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
