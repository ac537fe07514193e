"""A GGUF file's settings and weights, as the gguf package reads them."""

from pathlib import Path
from typing import Any

import gguf

from .checkpoint import Array


class GgufModel:
    def __init__(self, path: Path) -> None:
        reader = gguf.GGUFReader(path)
        self._fields = reader.fields
        self._tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in reader.tensors}

    def setting(self, name: str, default: int | None = None) -> Any:  # noqa: ANN401
        key = f"{self._fields['general.architecture'].contents()}.{name}"
        return self._fields[key].contents() if key in self._fields or default is None else default

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> Array:
        """As float32, with the outputs before the inputs."""
        tensor = self._tensors[name]
        values: Array = gguf.dequantize(tensor.data, tensor.tensor_type)
        return values

    def weight_bytes_of_a_token(self) -> int:
        """What decoding reads: only the chosen experts, and the embedding only if it is tied."""
        total = 0
        for name, tensor in self._tensors.items():
            if name.endswith("_exps"):
                total += tensor.n_bytes // len(tensor.data) * self.setting("expert_used_count")
            elif name != "token_embd" or "output" not in self._tensors:
                total += tensor.n_bytes
        return int(total)

    def cache_bytes_of_a_token(self) -> int:
        """At 16 bits, the narrowest that a contestant keeps."""
        cached = (".attn_k", ".attn_v")
        return 2 * sum(
            len(each.data) for name, each in self._tensors.items() if name.endswith(cached)
        )
