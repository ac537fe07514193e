"""Finds what --model names: a folder, a GGUF file, or either of them on the Hugging Face hub."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import (
    get_cached_repo_tree,
    hf_hub_download,
    is_offline_mode,
    snapshot_download,
)
from huggingface_hub.errors import CachedRepoTreeNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from examples.support.gguf_parts import part_names
from examples.support.model_files import ModelError, downloading, read_settings


@dataclass(frozen=True)
class Source:
    """A kind of model. Its weights are in WHOLE, or in the shards that INDEX names."""

    files: tuple[str, ...]
    forms: str  # of --model, for messages
    optional_files: tuple[str, ...] = ()


LANGUAGE_MODEL = Source(
    files=("config.json", "tokenizer.json", "tokenizer_config.json"),
    forms="a folder, a file, OWNER/MODEL or OWNER/MODEL:FILE.gguf",
    optional_files=(
        "generation_config.json",
        "chat_template.jinja",
        "additional_chat_templates/default.jinja",
        "special_tokens_map.json",
        "added_tokens.json",
    ),
)
WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
REPOSITORY = r"(?P<repository>\w[\w.-]*/[\w.-]+)"
ON_THE_HUB = re.compile(REPOSITORY + r"(?<!\.gguf)(:(?P<file>.+\.gguf))?")


def published_files(repository: str, folder: Path, source: Source) -> set[str]:
    """Only the hub's list says that a file does not exist. A failed request never does."""
    try:
        return {file.path for file in get_cached_repo_tree(repository, revision=folder.name)}
    except CachedRepoTreeNotFoundError:  # Another program filled the cache, and kept no list.
        if source.optional_files and not is_offline_mode():
            raise ModelError(
                "the hub does not answer, and its cache may hold only a part of the model."
                " HF_HUB_OFFLINE=1 takes the cache as it is"
            ) from None
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def fetch_folder(repository: str, source: Source) -> Path:
    with disable_progress_bars():  # This call caches the list of files. It shows bars on each run.
        folder = Path(snapshot_download(repository, allow_patterns="config.json"))
    published = published_files(repository, folder, source)
    weights = WHOLE if WHOLE in published else INDEX
    for file in (*source.files, *source.optional_files, weights):
        if file in published:
            hf_hub_download(repository, file, revision=folder.name)
    if weights == INDEX and INDEX in published:
        for shard in sorted(set(read_settings(folder / INDEX)["weight_map"].values())):
            hf_hub_download(repository, shard, revision=folder.name)
    return folder


def fetch_beside(repository: str, file: str, path: Path, others: Iterable[str]) -> None:
    """Fetch the `others` from the revision from which `file` was fetched to `path`."""
    for other in others:
        hf_hub_download(repository, other, revision=path.parents[file.count("/")].name)


def fetch_parts(repository: str, file: str) -> Path:
    """Fetch a GGUF file, or all the parts of a split one from one revision. Return the first."""
    first, *others = part_names(file)
    path = Path(hf_hub_download(repository, first))
    fetch_beside(repository, first, path, others)
    return path


def fetch(repository: str, file: str | None, source: Source) -> Path:
    with downloading(f"{repository}:{file}" if file else repository, source.forms):
        return fetch_parts(repository, file) if file else fetch_folder(repository, source)


def locate(name: str, source: Source = LANGUAGE_MODEL) -> Path:
    """Return the model's folder or GGUF file. A path that exists goes before the hub."""
    path = Path(name)
    if not path.exists():
        if not (match := ON_THE_HUB.fullmatch(name)):
            raise ModelError(f"{name} is not {source.forms}")
        path = fetch(match["repository"], match["file"], source)
    if path.is_dir():
        # A link whose target is gone must not pass for an optional file that the model lacks.
        links = [file for file in source.optional_files if (path / file).is_symlink()]
        missing = [file for file in (*source.files, *links) if not (path / file).is_file()]
        if not any((path / file).is_file() for file in (WHOLE, INDEX)):
            missing.append(WHOLE)
        if missing:
            raise ModelError(f"{name} lacks {', '.join(missing)}")
    return path
