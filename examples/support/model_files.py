"""Finds a model's files, in a folder that the user names or on the Hugging Face hub."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer


class ModelError(Exception):
    """A model's files are missing or damaged. The message is for the user."""


def download(repository: str, files: Sequence[str]) -> Path:
    """Return the folder of the hub's cache that holds the files, fetching those not yet there."""
    try:
        paths = [Path(hf_hub_download(repository, name)) for name in files]
    except Exception as error:  # The client lets its HTTP library's own errors through.
        raise ModelError(
            f"cannot download {repository}: {error}\n"
            f"With --model, name a folder that holds {', '.join(files)}."
        ) from error
    return paths[0].parent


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
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: {error}") from error
    if not isinstance(settings, dict):
        raise ModelError(f"{path}: the file is not a JSON object")
    return settings


def read_tokenizer(folder: Path) -> CompiledTokenizer:
    """Read the folder's tokenizer.json."""
    path = folder / "tokenizer.json"
    try:
        return Tokenizer.from_file(path).compile()
    except Exception as error:  # tokenizers raises plain Exception.
        raise ModelError(f"{path}: {error}") from error
