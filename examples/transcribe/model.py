"""What a Whisper model's folder says about its input and its special tokens."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from examples.support.command import InputError
from examples.support.model_files import ModelError, read_settings, read_tokenizer
from examples.support.sources import Source, locate

SIZES = (
    *("tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo"),
    *("tiny.en", "base.en", "small.en", "medium.en"),
)
WHISPER = Source(
    files=("config.json", "generation_config.json", "tokenizer.json"),
    forms=f"a folder, OWNER/MODEL or a size: {', '.join(SIZES)}",
)
MOST_MELS = 512
LAST_TIMESTAMP = 1500


def is_count(value: object, most: int = 2**31) -> bool:
    return type(value) is int and 0 <= value <= most


def token_of(settings: dict[str, Any], key: str) -> int:
    value = settings[key]
    (token,) = value if isinstance(value, list) and len(value) == 1 else (value,)
    if not is_count(token):
        raise TypeError(f"{key} is {value!r}, expected a token")
    return int(token)


def tokens_of(settings: dict[str, Any], key: str) -> list[int]:
    return [token_of({key: token}, key) for token in settings.get(key) or []]


def language_code(language: str, codes: Collection[str]) -> str | None:
    """transformers takes a language as "de", "<|de|>" or "German"."""
    code = language.lower().strip("<|>")
    if code not in codes:  # The import takes a second or more.
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = TO_LANGUAGE_CODE.get(code, code)
    return code if code in codes else None


class Model:
    def __init__(self, name: str) -> None:
        is_size = name.lower() in SIZES and not Path(name, "config.json").is_file()
        self.folder = locate(f"openai/whisper-{name.lower()}" if is_size else name, WHISPER)
        if not self.folder.is_dir():
            raise ModelError(f"{name} is not {WHISPER.forms}")
        config = read_settings(self.folder / "config.json")
        self.mels: int = config.get("num_mel_bins", 0)
        has_mels = is_count(self.mels, MOST_MELS) and self.mels > 0
        if config.get("model_type") != "whisper" or not has_mels:
            raise ModelError(f"{self.folder / 'config.json'}: it is not that of a Whisper model")
        path = self.folder / "generation_config.json"
        try:
            self._read_tokens(read_settings(path))
        except KeyError as error:
            raise ModelError(f"{path}: {error.args[0]} is missing") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise ModelError(f"{path}: the file is damaged: {error}") from error
        self._tokenizer = read_tokenizer(self.folder)
        probe = self._tokenizer.encode("<|notimestamps|>", add_special_tokens=False)
        if probe.ids != [self._rules["no_timestamps"]]:
            raise ModelError(f"{self.folder / 'tokenizer.json'}: it is not that of this model")

    def _read_tokens(self, settings: dict[str, Any]) -> None:
        is_multilingual = settings.get("is_multilingual", True)
        names = settings["lang_to_id"] if is_multilingual else {}
        if is_multilingual and not names:
            raise TypeError("lang_to_id names no language")
        self.languages = {name.strip("<|>"): token_of(names, name) for name in names}
        self.codes = {token: code for code, token in self.languages.items()}
        self._language, task = self._chosen(settings) if is_multilingual else ("en", 0)
        limit = settings.get("max_initial_timestamp_index")
        self._rules: dict[str, Any] = {
            "start": token_of(settings, "decoder_start_token_id"),
            "task": [task] if is_multilingual else [],
            "no_timestamps": token_of(settings, "no_timestamps_token_id"),
            "end": token_of(settings, "eos_token_id"),
            "suppressed": tokens_of(settings, "suppress_tokens"),
            "suppressed_first": tokens_of(settings, "begin_suppress_tokens"),
            "latest_start": limit if is_count(limit, LAST_TIMESTAMP) else LAST_TIMESTAMP,
        }

    def _chosen(self, settings: dict[str, Any]) -> tuple[str | None, int]:
        """Return the language that the model is set to, if any, and the token of its task."""
        language, task = settings.get("language"), settings.get("task")
        tasks = settings["task_to_id"]
        if task is not None and task not in tasks:
            raise TypeError(f"task is {task!r}, expected {' or '.join(tasks)}")
        task_token = token_of(tasks, task or "transcribe")
        if language is None and task is None:  # Older files give the prompt's tokens instead.
            forced = dict(settings.get("forced_decoder_ids") or [])
            language = self.codes.get(forced.get(1, -1))
            task_token = forced[2] if forced.get(2) in tasks.values() else task_token
        if language is None:
            return None, task_token
        if (code := language_code(str(language), self.languages)) is None:
            raise TypeError(f"language is {language!r}, which the model does not know")
        return code, task_token

    def text(self, tokens: Sequence[int]) -> str:
        """Return the words, without timestamps."""
        words = [token for token in tokens if token < self._rules["end"]]
        return str(self._tokenizer.decode(words)).strip()

    def rules(self, language: str | None) -> dict[str, Any]:
        """As in rules.hpp. With no language given, the model's own holds, or any may be found."""
        known = list(self.languages) or ["en"]
        if language is not None and language not in known:
            raise InputError(f"--language is '{language}', expected {', '.join(sorted(known))}")
        language = language or self._language
        tokens = [token for code, token in self.languages.items() if language in (None, code)]
        return self._rules | {"languages": tokens}
