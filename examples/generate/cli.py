"""Stream a language model's greedy answer to a prompt, and report its speed."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from examples.support.model_files import ModelError, model_folder, read_settings, read_tokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
PRECISIONS = ("f32", "bf16", "f16", "int8", "int4")
NOTES = {
    "max_tokens": "stopped at --max-tokens",
    "full": "stopped because the KV cache is full: the model's context holds no more tokens",
}


def tokenize(folder: Path, prompt: str) -> list[int]:
    """Return the prompt's tokens: as a user's turn if the model has a chat template, else bare."""
    path = folder / "tokenizer_config.json"
    settings = read_settings(path)
    tokenizer = read_tokenizer(folder)
    if not isinstance(template := settings.get("chat_template"), str):
        return tokenizer.encode(prompt, padding=None, truncation=None).ids
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    try:
        chat = jinja.from_string(template).render(
            settings, messages=[{"role": "user", "content": prompt}], add_generation_prompt=True
        )
    except TemplateError as error:
        raise ModelError(f"{path}: chat_template: {error}") from error
    return tokenizer.encode(chat, add_special_tokens=False, padding=None, truncation=None).ids


def end_tokens(folder: Path) -> list[int]:
    tokens = read_settings(folder / "config.json").get("eos_token_id")
    return [tokens] if isinstance(tokens, int) else tokens or []


def replies(program: Path, folder: Path, request: Mapping[str, object]) -> Iterator[dict[str, Any]]:
    """Run the C++ decoder, which reports its own errors on stderr, and yield its lines."""
    with subprocess.Popen(
        [program, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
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


def answer(program: Path, folder: Path, prompt: str, max_tokens: int, weights: str) -> None:
    tokens = tokenize(folder, prompt)
    text = read_tokenizer(folder).decode_stream(tokens, skip_special_tokens=True)
    stop_at = end_tokens(folder)
    request = {"prompt": tokens, "max_tokens": max_tokens, "stop_at": stop_at, "weights": weights}
    for reply in replies(program, folder, request):
        if "token" in reply:
            print(text.step(reply["token"]) or "", end="", flush=True)
        else:
            print(flush=True)
            report(reply)


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run example generate", description=__doc__)
    parser.add_argument("prompt", metavar="PROMPT", help="in quotes")
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--weights", choices=PRECISIONS, default="f32", help="default: f32")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"a folder with {', '.join(FILES)} (default: download {REPOSITORY})",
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
        folder = model_folder(arguments.model, REPOSITORY, FILES)
        answer(program, folder, arguments.prompt, arguments.max_tokens, arguments.weights)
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
