"""What a Whisper model's folder says about its input and its special tokens."""

from pathlib import Path
from typing import Any

from examples.support.command import InputError
from examples.support.model_files import ModelError, read_settings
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


class Model:
    def __init__(self, name: str) -> None:
        is_size = name.lower() in SIZES and not Path(name).is_dir()
        self.folder = locate(f"openai/whisper-{name.lower()}" if is_size else name, WHISPER)
        if not self.folder.is_dir():
            raise ModelError(f"{name} is not {WHISPER.forms}")
        config = read_settings(self.folder / "config.json")
        self.mels: int = config.get("num_mel_bins", 0)
        if config.get("model_type") != "whisper" or self.mels not in range(1, MOST_MELS + 1):
            raise ModelError(f"{self.folder / 'config.json'}: it is not that of a Whisper model")
        path = self.folder / "generation_config.json"
        try:
            self._read_tokens(read_settings(path))
        except KeyError as error:
            raise ModelError(f"{path}: {error.args[0]} is missing") from error
        except (AttributeError, TypeError) as error:
            raise ModelError(f"{path}: the file is damaged: {error}") from error

    def _read_tokens(self, settings: dict[str, Any]) -> None:
        is_multilingual = settings.get("is_multilingual", True)
        names = settings["lang_to_id"] if is_multilingual else {}
        self.languages: dict[str, int] = {name.strip("<|>"): token for name, token in names.items()}
        self._rules = {
            "start": settings["decoder_start_token_id"],
            "task": [settings["task_to_id"]["transcribe"]] if is_multilingual else [],
            "no_timestamps": settings["no_timestamps_token_id"],
            "end": settings["eos_token_id"],
            "suppressed": settings.get("suppress_tokens") or [],
            "suppressed_first": settings.get("begin_suppress_tokens") or [],
            "latest_start": settings.get("max_initial_timestamp_index", 50),
        }

    def rules(self, language: str | None) -> dict[str, Any]:
        """As in rules.hpp. With no language given, any may be found."""
        known = list(self.languages) or ["en"]
        if language is not None and language not in known:
            raise InputError(f"--language is '{language}', expected {', '.join(sorted(known))}")
        tokens = [token for code, token in self.languages.items() if language in (None, code)]
        return self._rules | {"languages": tokens}
