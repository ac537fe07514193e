"""A published model's settings and weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

Array = NDArray[Any]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        data = (folder / "model.safetensors").read_bytes()
        self._tensors = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]

    def __getitem__(self, name: str) -> Array:
        """An F32 or BF16 tensor, as float32."""
        tensor = self._tensors[name]
        if tensor["dtype"] == "BF16":
            bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
            return bits.view(np.float32).reshape(tensor["shape"])
        return np.frombuffer(tensor["data"], np.float32).reshape(tensor["shape"])
