"""How a prompt becomes a model's tokens, and which tokens end its answer."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import CompiledTokenizer

from examples.support.model_files import ModelError, read_settings, read_tokenizer


def refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@dataclass(frozen=True)
class Chat:
    tokenizer: CompiledTokenizer
    end_tokens: list[int]
    template: str | None
    template_file: Path
    variables: Mapping[str, Any]  # for the template, such as bos_token

    def tokenize(self, prompt: str) -> list[int]:
        """Return the prompt's tokens: as a user's turn if there is a template, else bare."""
        text = self.as_turn(self.template, prompt) if self.template else prompt
        return self.tokenizer.encode(
            text, add_special_tokens=not self.template, padding=None, truncation=None
        ).ids

    def as_turn(self, template: str, prompt: str) -> str:
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            return jinja.from_string(template).render(
                self.variables,
                messages=[{"role": "user", "content": prompt}],
                tools=None,
                documents=None,
                add_generation_prompt=True,
                raise_exception=refuse,
                strftime_now=time.strftime,
            )
        except Exception as error:  # A template's expressions raise Python's own errors.
            raise ModelError(f"{self.template_file}: chat_template: {error}") from error


def end_tokens_in(path: Path) -> list[int]:
    found = read_settings(path).get("eos_token_id") if path.exists() else None
    tokens = [] if found is None else found if isinstance(found, list) else [found]
    if not all(isinstance(token, int) for token in tokens):
        raise ModelError(f"{path}: eos_token_id is {found!r}, expected a token or a list of them")
    return tokens


def folder_chat(folder: Path) -> Chat:
    """As in transformers, chat_template.jinja goes before the template in tokenizer_config.json."""
    path = folder / "tokenizer_config.json"
    settings = read_settings(path)
    template = settings.get("chat_template")
    if (own_file := folder / "chat_template.jinja").exists():
        path = own_file
        try:
            template = path.read_text(encoding="utf-8")
        except (OSError, UnicodeError) as error:
            raise ModelError(f"{path}: {error}") from error
    elif isinstance(template, list):
        named = {each.get("name"): each.get("template") for each in template if type(each) is dict}
        if not (template := named.get("default")):
            raise ModelError(f"{path}: no chat_template is named default")

    # A special token is its text, or an object that holds it.
    variables = {
        key: value.get("content", value) if isinstance(value, dict) else value
        for key, value in settings.items()
    }
    ends = end_tokens_in(folder / "config.json") + end_tokens_in(folder / "generation_config.json")
    return Chat(read_tokenizer(folder), ends, template, path, variables)
