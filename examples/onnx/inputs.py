"""A model's inputs: those in an .npz file, and made-up values for the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from examples.support.model_files import ModelError, reading

Arrays = dict[str, NDArray[Any]]
TOKENS, SIDE, COLOURS = 128, 224, 3
FEW_IDS = 30  # fewer than any vocabulary has


def read_inputs(path: Path) -> Arrays:
    with reading(path):
        arrays = np.load(path)
        if isinstance(arrays, np.ndarray):
            raise ValueError("it holds one array without a name; save with numpy.savez")
        return dict(arrays)


def dtype_of(wanted: ort.NodeArg) -> np.dtype[Any]:
    element = wanted.type.removeprefix("tensor(").removesuffix(")").upper()
    if element not in TensorProto.DataType.keys():  # noqa: SIM118 (It is no dict.)
        raise ModelError(f"the input {wanted.name} is a {wanted.type}, and not a tensor")
    return np.dtype(tensor_dtype_to_np_dtype(TensorProto.DataType.Value(element)))


def shape_of(wanted: ort.NodeArg, sizes: Mapping[str, int]) -> list[int]:
    """An extent with no size is taken for one sequence of tokens, one image, or an empty cache."""
    usual = (1, COLOURS, SIDE, SIDE) if len(wanted.shape) == 4 else (1,)
    shape = []
    for axis, extent in enumerate(wanted.shape):
        guess = 0 if "past" in str(extent) else usual[axis] if axis < len(usual) else TOKENS
        if "past" in str(extent) and "past" not in wanted.name:
            guess = TOKENS  # A mask spans the cache and the new tokens.
        shape.append(extent if isinstance(extent, int) else sizes.get(extent, guess))
    return shape


def make_up(wanted: ort.NodeArg, shape: list[int], longest: int) -> NDArray[Any]:
    dtype, name, random = dtype_of(wanted), wanted.name.lower(), np.random.default_rng(0)
    if "mask" in name or (dtype.kind == "f" and len(shape) < 2):
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if "length" in name:
        return np.full(shape, longest, dtype)
    is_text = len(shape) > 1 and "type" not in name
    return random.integers(FEW_IDS if is_text else 1, size=shape).astype(dtype)


def complete(wanted: Sequence[ort.NodeArg], given: Arrays, dims: Mapping[str, int]) -> Arrays:
    """A named extent has its size in `dims`, or else that of a given input."""
    extents = sorted({e for one in wanted for e in one.shape if isinstance(e, str)})
    names = [one.name for one in wanted]
    for kind, used, known in (("input", given, names), ("dynamic extent", dims, extents)):
        if unknown := sorted(set(used) - set(known)):
            listed = ", ".join(known) or "none"
            raise ModelError(f"the model has no {kind} {unknown[0]}; it has {listed}")
    sizes = {
        extent: size
        for one in wanted
        if one.name in given
        for extent, size in zip(one.shape, given[one.name].shape, strict=False)
        if isinstance(extent, str)
    } | dict(dims)
    shapes = {one.name: shape_of(one, sizes) for one in wanted}
    longest = max((shape[1] for shape in shapes.values() if len(shape) > 1), default=1)
    inputs = {}
    for one in wanted:
        array = given[one.name] if one.name in given else make_up(one, shapes[one.name], longest)
        if not np.can_cast(array.dtype, dtype_of(one), "same_kind"):
            raise ModelError(f"the input {one.name} holds {array.dtype}, not {dtype_of(one)}")
        inputs[one.name] = array.astype(dtype_of(one))
    return inputs
