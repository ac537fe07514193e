"""Reads a GGUF file's settings, tokenizer and list of tensors. The tensors are left to C++."""

import itertools
from pathlib import Path
from typing import Any, NoReturn

from examples.generate.chat import Chat
from examples.generate.gguf_reader import CheckedReader, LimitError, Tensor
from examples.generate.gguf_settings import GgufSettings
from examples.generate.gguf_tokenizer import build_tokenizer, end_tokens, named_tokens
from examples.generate.settings import Settings
from examples.support.gguf_parts import part_names
from examples.support.model_files import ModelError


def fail(path: Path, cause: str) -> NoReturn:
    raise ModelError(f"{path}: {cause[:400]}")  # It may quote a value of any length.


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        reader = CheckedReader(path)
        return {key: field.contents() for key, field in reader.fields.items()}, reader.places
    except OSError as error:
        fail(path, error.strerror or str(error))
    except EOFError:
        fail(path, "the file is cut short, or a size in it is damaged")
    except LimitError as error:
        fail(path, f"the file is damaged, or is too large: {error}")
    except (ValueError, LookupError, OverflowError) as error:
        fail(path, f"the file is damaged, or is not GGUF: {error}")


class GgufFile:
    """A whole model, given any of its parts. Every fault is a ModelError that names its file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values, self.tensors = read_header(path)
        self.parts = {path: self.tensors}
        if self.values.get("split.count", 1) not in (0, 1):
            self._read_parts()

    def _read_parts(self) -> None:
        """The first part holds the settings, and every part says which it is."""
        paths = [self.path.with_name(name) for name in part_names(self.path.name)]
        count, total = self.values["split.count"], self.values.get("split.tensors.count")
        if count != len(paths):
            self.fail(
                f"it is one of {count!r} parts of a split model, whose names must end as"
                " -00001-of-00003.gguf does, with that count"
            )
        if missing := [path.name for path in paths if not path.exists()]:
            self.fail(f"a part of this split model is missing: {', '.join(missing)}")
        headers = [(self.values, self.tensors) if p == self.path else read_header(p) for p in paths]
        self.path, self.values, self.tensors = paths[0], headers[0][0], {}
        self.parts = {path: tensors for path, (_, tensors) in zip(paths, headers, strict=True)}
        for number, (path, (values, tensors)) in enumerate(zip(paths, headers, strict=True)):
            for key, wanted in (("no", number), ("count", count), ("tensors.count", total)):
                if (found := values.get(f"split.{key}")) != wanted:
                    cause = f"split.{key} is {found!r}, expected {wanted!r}"
                    fail(path, f"it does not match the other parts: {cause}")
            if twice := tensors.keys() & self.tensors.keys():
                fail(path, f"it does not match the other parts, which also hold {min(twice)}")
            self.tensors |= tensors
        if total not in (None, len(self.tensors)):
            self.fail(f"the parts do not match: they hold {len(self.tensors)} of {total!r} tensors")

    def fail(self, cause: str) -> NoReturn:
        fail(self.path, cause)

    def under(self, prefix: str) -> dict[str, Any]:
        found = self.values.items()
        return {key.removeprefix(prefix): value for key, value in found if key.startswith(prefix)}

    def index(self) -> dict[str, Any]:
        """What the C++ program needs to read the model."""
        places: dict[str, object] = {}
        for path, tensors in self.parts.items():
            part = {"part": path.name} if len(self.parts) > 1 else {}
            in_order = sorted(tensors, key=lambda name: tensors[name].offset)
            for first, second in itertools.pairwise(in_order):
                if tensors[first].offset + tensors[first].size > tensors[second].offset:
                    fail(path, f"the file is damaged: tensors {first} and {second} overlap")
            places |= {name: tensors[name]._asdict() | part for name in in_order}
        config = self.config()
        # Layers that draft further tokens follow the model's own, and are not run.
        drafts = tuple(f"blk.{layer}." for layer in config.pop("draft_layers", ()))
        places = {name: place for name, place in places.items() if not name.startswith(drafts)}
        return {"config": config, "tensors": places}

    def config(self) -> Settings:
        try:
            return GgufSettings(self.values, self.tensors).read()
        except ValueError as error:
            self.fail(str(error))

    def chat(self) -> Chat:
        # This import takes half a second, in which the program can already read the weights.
        from transformers import TokenizersBackend

        vocabulary = self.under("tokenizer.ggml.")
        template = self.values.get("tokenizer.chat_template")
        if not isinstance(template, str | None):
            self.fail("tokenizer.chat_template is not text")
        try:
            backend, named = build_tokenizer(vocabulary), named_tokens(vocabulary)
            texts = {
                f"{role}_token": vocabulary["tokens"][named[role]]
                for role in ("bos", "eos")
                if role in named
            }
            # transformers copies a tokenizer that it is given, so it renders with an empty one.
            renderer = TokenizersBackend(  # type: ignore[no-untyped-call]
                vocab={}, chat_template=template, **texts
            )
            return Chat(backend, renderer, end_tokens(vocabulary), self.path, frames_turns=True)
        except KeyError as error:
            self.fail(f"tokenizer.ggml.{error.args[0]} is missing")
        except Exception as error:  # tokenizers raises plain Exception.
            self.fail(f"the tokenizer: {error}")
