"""What the examples' commands share: their arguments, their program, and errors of one line.

A program ends with the Python process that started it: see end_with_reader.cpp.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from examples.support.model_files import ModelError

WEIGHT_TYPES = ("f32", "bf16", "f16", "int8", "int4")
PRECISION_VARIABLE = "KDISPATCH_PRECISION"
Ask = Callable[..., dict[str, Any]]


class InputError(Exception):
    """What the user gave cannot be read. The message is for the user."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = message.encode(errors="backslashreplace").decode()
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")

    def add_precision(self) -> None:
        """Pass the option's value to `using_precision`."""
        self.add_argument(
            "--precision",
            choices=("full", "fast"),
            help=f"fast may round operands to 16 bits; default: ${PRECISION_VARIABLE}, or full",
        )

    def parse_with_texts(self, words: Sequence[str], name: str) -> argparse.Namespace:
        """Options may come between the texts in `name`, and all that follows `--` is a text."""
        end = words.index("--") if "--" in words else len(words)
        arguments = self.parse_intermixed_args(words[:end])
        texts = [*getattr(arguments, name), *words[end + 1 :]]
        for text in texts:
            try:
                text.encode()
            except UnicodeError:
                raise InputError(f"the argument {text[:40]!r} is not UTF-8") from None
        setattr(arguments, name, texts)
        return arguments


@contextmanager
def using_precision(precision: str | None) -> Iterator[None]:
    """The programs read their config from the environment, so set the precision there, if given."""
    before = os.environ.get(PRECISION_VARIABLE)
    if precision:
        os.environ[PRECISION_VARIABLE] = precision
    try:
        yield
    finally:
        os.environ.pop(PRECISION_VARIABLE, None)
        if before is not None:
            os.environ[PRECISION_VARIABLE] = before


@contextmanager
def running(command: Sequence[Path | str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run a C++ program, which reports its own errors on stderr."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process
        except BaseException:
            process.kill()  # Else it would report its input as cut short.
            with suppress(BrokenPipeError):
                assert process.stdin
                process.stdin.close()
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command[0])


def send(process: subprocess.Popen[bytes], request: object) -> None:
    """Write a line of JSON. A program that has failed reads none, and `running` reports that."""
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()


def answers(process: subprocess.Popen[bytes], *rest: bytes) -> Iterator[Any]:
    """Give a program the rest of its input, and yield its lines of JSON."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError), process.stdin:  # It may fail before it has read all.
        process.stdin.writelines(rest)
    yield from map(json.loads, process.stdout)


def replies(command: Sequence[Path | str], *request: bytes) -> Iterator[Any]:
    """Give a program its whole input, and yield its lines of JSON."""
    with running(command) as process:
        yield from answers(process, *request)


@contextmanager
def conversation(command: Sequence[Path | str]) -> Iterator[Ask]:
    """Give a function that sends a program one request, and returns its line of JSON."""

    def ask(*request: bytes) -> dict[str, Any]:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.writelines(request)
            process.stdin.flush()
        if line := process.stdout.readline():
            return dict(json.loads(line))
        process.communicate()  # It has ended. This drops what it did not read, and waits.
        raise subprocess.CalledProcessError(process.returncode, command[0])

    with running(command) as process:
        yield ask


@contextmanager
def reporting_errors(command: str) -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has gone, as `head` does; so has what is left to flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (InputError, ModelError, OSError, UnicodeError) as error:
        sys.exit(f"{command}: {error}")
    except subprocess.CalledProcessError as error:  # With a status, the program has said why.
        sys.exit(error.returncode if error.returncode > 0 else f"{command}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
