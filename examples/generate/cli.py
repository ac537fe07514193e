"""Stream a language model's answers to prompts, and report its speed."""

import argparse
import json
import re
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from examples.generate.chat import Chat
from examples.generate.gguf_file import GgufFile
from examples.generate.output import Output
from examples.support import command
from examples.support.command import WEIGHT_TYPES, Parser, reporting_errors, using_precision
from examples.support.model_files import ModelError
from examples.support.sources import locate

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHES = ("f32", "f16", "int8")
HOTTEST = 10**6
Request = Mapping[str, object]


def describe(model: Path, weights: str | None) -> tuple[Path, Request, Callable[[], Chat]]:
    """Return what the program needs to read the model, and a function that reads its tokenizer."""
    if model.is_dir():
        # Only a folder needs transformers before the program starts, and it is slow to import.
        from examples.generate.folder import folder_chat, folder_settings

        request = {"settings": folder_settings(model), "weights": weights or "f32"}
        return model, request, partial(folder_chat, model)
    file = GgufFile(model)
    return file.path, {"gguf": file.index()}, file.chat


def answer(program: Path, model: Path, arguments: argparse.Namespace) -> None:
    """The program reads the weights while this process reads the tokenizer."""
    path, request, read_chat = describe(model, arguments.weights)
    with command.running([program, path]) as process:
        command.send(process, {**request, "reproducible": arguments.reproducible})
        chat = read_chat()
        del read_chat  # A file's metadata can take hundreds of megabytes.
        tokens = [chat.tokenize(prompt) for prompt in arguments.prompts]
        request = {"prompts": tokens, "stop_at": chat.end_tokens, "progress": sys.stderr.isatty()}
        keys = ("max_tokens", "cache", "batch", "temperature", "top_k", "top_p", "seed")
        command.send(process, {**request, **{key: getattr(arguments, key) for key in keys}})
        output = Output(chat, arguments.prompts, tokens)
        try:
            for reply in command.answers(process):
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


def add_sampling(parser: Parser) -> None:
    parser.add_argument(
        "--temperature",
        type=float,
        metavar="T",
        help="divides the logits; default: 1 with --top-k or --top-p, else 0, which is greedy",
    )
    parser.add_argument("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    parser.add_argument(
        "--top-p", type=float, metavar="P", help="draw from the fewest that have probability P"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="repeats a draw; default: random")


def settle_sampling(parser: Parser, arguments: argparse.Namespace) -> None:
    draws = arguments.top_k is not None or arguments.top_p is not None
    defaults = {"temperature": float(draws), "top_k": 0, "top_p": 1.0, "seed": secrets.randbits(63)}
    for key, default in defaults.items():
        if getattr(arguments, key) is None:
            setattr(arguments, key, default)
    if not 0 <= arguments.temperature <= HOTTEST:
        parser.error(f"--temperature is {arguments.temperature}, expected 0 to {HOTTEST}")
    if not 0 < arguments.top_p <= 1:
        parser.error(f"--top-p is {arguments.top_p}, expected more than 0 and at most 1")
    for name, number in (("--top-k", arguments.top_k), ("--seed", arguments.seed)):
        if not 0 <= number < 2**63:
            parser.error(f"{name} is {number}, expected 0 or a positive 64-bit number")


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
    add_sampling(parser)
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
    settle_sampling(parser, arguments)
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
