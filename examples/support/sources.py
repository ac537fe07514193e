"""Finds what --model names: a folder, a GGUF file, or either of them on the Hugging Face hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from examples.support.model_files import ModelError, read_settings


@dataclass(frozen=True)
class Source:
    """A kind of model. Its weights are in WHOLE, or in the shards that INDEX names."""

    files: tuple[str, ...]
    forms: str  # of --model, for messages
    optional_files: tuple[str, ...] = ()


LANGUAGE_MODEL = Source(
    files=("config.json", "tokenizer.json", "tokenizer_config.json"),
    forms="a folder, a file, OWNER/MODEL or OWNER/MODEL:FILE.gguf",
    optional_files=("generation_config.json", "chat_template.jinja"),
)
WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
ON_THE_HUB = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(?<!\.gguf)(:(?P<file>.+\.gguf))?")


def fetch_if_there(repository: str, file: str) -> Path | None:
    try:
        return Path(hf_hub_download(repository, file))
    except EntryNotFoundError:
        return None


def fetch_folder(repository: str, source: Source) -> Path:
    folder = Path(hf_hub_download(repository, "config.json")).parent
    for file in (*source.files[1:], *source.optional_files):
        fetch_if_there(repository, file)
    if not fetch_if_there(repository, WHOLE) and (index := fetch_if_there(repository, INDEX)):
        for shard in sorted(set(read_settings(index)["weight_map"].values())):
            hf_hub_download(repository, shard)
    return folder


def fetch(repository: str, file: str | None, source: Source) -> Path:
    try:
        return Path(hf_hub_download(repository, file)) if file else fetch_folder(repository, source)
    except Exception as error:  # The client lets its HTTP library's own errors through.
        name = f"{repository}:{file}" if file else repository
        raise ModelError(
            f"cannot download {name}: {error}\nWith --model, name {source.forms}."
        ) from error


def locate(name: str, source: Source = LANGUAGE_MODEL) -> Path:
    """Return the model's folder or GGUF file. A path that exists goes before the hub."""
    path = Path(name)
    if not path.exists():
        if not (match := ON_THE_HUB.fullmatch(name)):
            raise ModelError(f"{name} is not {source.forms}")
        path = fetch(match["repository"], match["file"], source)
    if path.is_dir():
        missing = [file for file in source.files if not (path / file).is_file()]
        if not any((path / file).is_file() for file in (WHOLE, INDEX)):
            missing.append(WHOLE)
        if missing:
            raise ModelError(f"{name} lacks {', '.join(missing)}")
    return path
