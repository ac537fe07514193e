"""`./run example onnx`, and through it, whole models."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import Graph
from onnx import TensorProto, helper

from examples.onnx import cli

PIPER = "rhasspy/piper-voices:en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PRODUCTS = ("MatMul", "Gemm", "Conv")


@pytest.fixture
def compare(library, capfd):
    """Runs the command, checks its table and its nodes, and returns what it printed."""

    def run(*words, fast_within):
        cli.main(library, [*map(str, words), "--seconds", "0"])
        out = capfd.readouterr().out
        full, fast = (
            float(re.search(rf"kdispatch, {name} +\S+ +\S+ +(\S+)", out)[1])
            for name in ("full", "fast")
        )
        assert full < 1e-4 and full <= fast < fast_within
        taken, left = map(str.split, out.split("Nodes taken:")[1].split("Nodes left:"))
        assert any(op in taken for op in PRODUCTS) and not any(op in left for op in PRODUCTS)
        return out

    return run


def test_minilm_is_the_default(compare):
    out = compare("--dim", "sequence_length=50", "--dim", "batch_size=2", fast_within=3e-3)
    assert "input_ids [2, 50]" in out and "Softmax 6, Erf 6" in " ".join(out.split())


def test_a_piper_voice_without_noise(compare, tmp_path):
    np.savez(
        tmp_path / "inputs.npz", scales=[0.0, 1, 0], input=[[1, 20, 0, 59, 0, 24, 0, 27, 0, 2]]
    )
    assert "input [1, 10]" in compare(PIPER, "--inputs", tmp_path / "inputs.npz", fast_within=5e-2)


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize("name", ["vit", "resnet50", "wav2vec2", "bert"])
def test_an_exported_model(request, compare, name, exporter):
    if not (folder := request.config.getoption("--exports")):
        pytest.skip("./run test --full exports the models")
    words = ["--dim", "samples=16000"] if name == "wav2vec2" else []
    out = compare(folder / f"{name}-{exporter}.onnx", "--dim", "batch=2", *words, fast_within=1e-2)
    assert "Softmax" not in out.split("Nodes left:")[1]


@pytest.fixture
def refusal(library, tmp_path, monkeypatch, capfd):
    """Runs the command beside a few files. It must fail with status 1, and one line."""
    g = Graph()
    model = g.model(g.MatMul("x", g.normal(4, 4)))
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4]))
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "model.onnx")
    (tmp_path / "cut.onnx").write_bytes(model.SerializeToString()[:90])
    (tmp_path / "empty.onnx").touch()
    np.savez("other.npz", y=[1.0])
    np.savez("narrow.npz", x=np.ones((2, 3)))
    np.savez("text.npz", x=["a"])
    np.save("bare.npy", [1.0])

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            cli.main(library, words)
        assert capfd.readouterr() == ("", "") and "\n" not in stop.value.code
        return stop.value.code

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.onnx", "absent.onnx is not a file or OWNER/MODEL:FILE"),
        ("cut.onnx", "cut.onnx: .*parsing failed"),
        ("empty.onnx", "empty.onnx: .*graph"),
        ("model.onnx --dim cols=3", "no dynamic extent cols; it has rows"),
        ("model.onnx --inputs other.npz", "no input y; it has x"),
        ("model.onnx --inputs narrow.npz", r"model.onnx on x \[2, 3\]: .*invalid dimensions"),
        ("model.onnx --inputs text.npz", "the input x holds <U1, not float32"),
        ("model.onnx --inputs bare.npy", "bare.npy: it holds one array without a name"),
    ],
)
def test_bad_input_gets_one_line(refusal, words, message):
    assert re.search(message, refusal(*words.split()))


def test_an_old_runtime_gets_one_line(refusal, monkeypatch):
    monkeypatch.setattr(ort, "__version__", "1.22.1")
    assert "ONNX Runtime 1.22.1 is too old" in refusal("model.onnx")


def test_killing_the_command_ends_its_trial(library, tmp_path):
    """The trial waits to read its inputs from a pipe, so only the signal can end it."""
    os.mkfifo(inputs := tmp_path / "inputs.npz")
    (tmp_path / "model.onnx").touch()
    command = [sys.executable, cli.__file__, library, tmp_path / "model.onnx", "--inputs", inputs]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as python, inputs.open("wb"):
        python.kill()
        # The trial shares that stdout, which so stays open for as long as it lives.
        assert python.communicate(timeout=300)[0] == b""


def test_the_difference_shows_a_wrong_shape_or_nan():
    wanted, got = np.array([3, 4, math.nan]), np.array([3, 4.5, math.nan])
    assert cli.difference(wanted, got) == pytest.approx(0.1)
    assert cli.difference(wanted, got[:2]) == cli.difference(wanted, got[::-1]) == math.inf
    assert cli.difference([wanted[:1], wanted], [got[:1], got]) == pytest.approx(0.1)
    assert cli.difference([{"a": 3.0, "b": 4.0}], [{"b": 4.5, "a": 3.0}]) == pytest.approx(0.1)
