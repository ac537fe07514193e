"""Finds a model's files, in a folder that the user names or on the Hugging Face hub."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MOST_JSON_BYTES = 100_000_000

# The client would report each of its retries, before the one line of our error.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


class ModelError(Exception):
    """A model's files are missing or damaged. The message is for the user."""


def one_line(error: BaseException) -> str:
    """Return the start of a library's message, which may quote a value of any length."""
    return " ".join(str(error).split())[:400]


@contextmanager
def reading(what: Path | str) -> Iterator[None]:
    """Turn any error into a ModelError: the libraries that read a model's files raise all kinds."""
    try:
        yield
    except (ModelError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in tokenizers is no Exception.
        raise ModelError(f"{what}: {one_line(error)}") from error


@contextmanager
def downloading(name: str, forms: str, where: str = "With --model") -> Iterator[None]:
    """Turn any error into a ModelError that says what else the user may name."""
    try:
        yield
    except Exception as error:  # The client lets its HTTP library's own errors through.
        # For a file that the cache lacks, only the cause has the hub's status.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
        raise ModelError(
            f"cannot download {name}: {one_line(cause or error).rstrip('.')}."
            f" {where}, name {forms}."
        ) from error


def download(repository: str, files: Sequence[str]) -> Path:
    """Return the folder of the hub's cache that holds the files, fetching those not yet there."""
    with downloading(repository, f"a folder that holds {', '.join(files)}"):
        folder = Path(hf_hub_download(repository, files[0])).parent
        for name in files[1:]:
            hf_hub_download(repository, name, revision=folder.name)
    return folder


def model_folder(chosen: Path | None, repository: str, files: Sequence[str]) -> Path:
    """Return the chosen folder if it holds the files. With none chosen, download them."""
    if chosen is None:
        return download(repository, files)
    if not chosen.is_dir():
        raise ModelError(f"{chosen} is not a folder")
    missing = [name for name in files if not (chosen / name).is_file()]
    if missing:
        raise ModelError(f"{chosen} lacks {', '.join(missing)}")
    return chosen


def read_settings(path: Path) -> dict[str, Any]:
    """Read a file that holds a JSON object."""
    with reading(path):
        if path.stat().st_size > MOST_JSON_BYTES:
            raise ValueError("the file is larger than the limit of 100 MB")
        settings = json.loads(path.read_bytes())
    if not isinstance(settings, dict):
        raise ModelError(f"{path}: the file is not a JSON object")
    return settings


def read_tokenizer(folder: Path) -> Tokenizer:
    """Read the folder's tokenizer.json. The tokenizer neither pads nor cuts a text."""
    path = folder / "tokenizer.json"
    with reading(path):
        tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
