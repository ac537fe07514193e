"""The library's reading of GGUF tensors, against the `gguf` package's."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors
import write_codebooks
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parents[2]
# The package can read the others, but not write them.
WRITABLE = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"]
TYPES = [
    *(
        *WRITABLE,
        "Q2_K",
        "Q3_K",
        "Q4_K",
        "Q5_K",
        "Q6_K",
        "IQ4_NL",
        "IQ4_XS",
        "NVFP4",
        "TQ1_0",
        "TQ2_0",
    ),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
]
REAL_TENSORS = ["model.layers.0.self_attn.k_proj.weight", "model.layers.11.mlp.down_proj.weight"]


@pytest.fixture(scope="module")
def library(request):
    """Returns the weights that the library finds, and `a` times them, exactly and rounded."""
    build = request.config.getoption("--build-dir", ROOT / "build")

    def run(kind, rows_of_bytes, a):
        (m, k), n = a.shape, len(rows_of_bytes)
        numbers = (kind.value, rows_of_bytes.nbytes, k, n, m)
        done = subprocess.run(
            [build / "tests" / "kdispatch_gguf_tensor", *map(str, numbers)],
            input=rows_of_bytes.tobytes() + a.tobytes(),
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode())
        table, products = np.split(np.frombuffer(done.stdout, np.float32), [n * k])
        return table.reshape(n, k), *products.reshape(2, m, n)

    return run


@pytest.fixture(scope="module")
def real_tensors():
    path = Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    tensors = dict(safetensors.deserialize(path.read_bytes()))

    def as_floats(tensor):
        rows = np.frombuffer(tensor["data"], np.uint8).reshape(tensor["shape"][0], -1)
        return quants.dequantize(rows, GGMLQuantizationType[tensor["dtype"]])

    return [as_floats(tensors[name]) for name in REAL_TENSORS]


def random_rows(kind, n, k):
    """Random bytes, but for the blocks in which those would give a weight that is not finite."""
    weights, size = GGML_QUANT_SIZES[kind]
    count = n * k // weights
    blocks = np.random.default_rng(kind.value).integers(0, 256, (2 * count, size), np.uint8)
    with np.errstate(all="ignore"):
        sound = np.isfinite(quants.dequantize(blocks, kind)).all(axis=1)
    return blocks[sound][:count].reshape(n, -1)


@pytest.mark.parametrize("name", TYPES)
def test_random_bytes_give_the_same_weights(library, name):
    kind = GGMLQuantizationType[name]
    rows = random_rows(kind, 83, 768)
    table, _, _ = library(kind, rows, np.zeros((0, 768), np.float32))
    np.testing.assert_array_equal(table, quants.dequantize(rows, kind), strict=True)


@pytest.mark.parametrize("m", [1, 40])
@pytest.mark.parametrize("name", WRITABLE)
def test_real_tensors_give_the_same_weights_and_products(library, real_tensors, name, m):
    kind = GGMLQuantizationType[name]
    for tensor in real_tensors:
        k = tensor.shape[1]
        rows = quants.quantize(tensor, kind)
        weights = quants.dequantize(rows, kind)
        a = np.random.default_rng(1).standard_normal((m, k), np.float32)
        table, exact, rounded = library(kind, rows, a)
        np.testing.assert_array_equal(table, weights, strict=True)

        b = weights.T.astype(np.float64)
        bound = (k + 8) * 2.0**-23 * (abs(a) @ abs(b))
        moves = abs(a).reshape(m, -1, 32).max(axis=2).repeat(32, axis=1) / 254
        np.testing.assert_array_less(abs(exact - a @ b), bound)
        np.testing.assert_array_less(abs(rounded - a @ b), bound + moves @ abs(b))


@pytest.mark.parametrize("name", ["Q1_0", "Q2_0"])
def test_types_that_the_package_cannot_read_match_llama_cpp(library, name):
    """llama_cpp_blocks.json holds random blocks, and what llama.cpp made of them."""
    recorded = json.loads(Path(__file__).with_name("llama_cpp_blocks.json").read_text())[name]
    rows = np.frombuffer(bytes.fromhex(recorded["bytes"]), np.uint8)[None]
    a = np.zeros((0, len(recorded["values"])), np.float32)
    table, _, _ = library(SimpleNamespace(value=recorded["type"]), rows, a)
    np.testing.assert_array_equal(table[0], recorded["values"])


def test_the_codebooks_are_those_of_the_package():
    header = ROOT / "include/kdispatch/detail/weights/gguf_codebooks.hpp"
    assert header.read_text() == write_codebooks.header()


def test_each_type_that_the_library_lacks_is_refused_by_its_name(library):
    for kind in GGMLQuantizationType:
        if kind.name not in (*TYPES, "Q1_0", "Q2_0"):
            with pytest.raises(RuntimeError, match=rf"\b{kind.name}\b"):
                library(kind, np.zeros((0, 0), np.uint8), np.zeros((0, 256), np.float32))
