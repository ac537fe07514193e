"""The provider's options, errors, threads, subgraphs and lifetime."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close
from onnx import TensorProto, helper

from examples.onnx.sessions import count_nodes, open_session


@pytest.fixture
def layer():
    """A model whose input has no declared shape, and the weights by which it multiplies."""
    g = Graph()
    g.knows, weights = "nothing", g.normal(256, 192)
    return g.model(g.Relu(g.MatMul(g.input(g.normal(1)), weights))), weights


def check_layer(session, weights, rows, tolerance=1e-5):
    x = Graph(rows).normal(rows, 256)
    (y,) = session.run(None, {"input0": x})
    wanted = np.maximum(x.astype(np.float64) @ weights, 0).astype(np.float32)
    assert_close(y, wanted, tolerance)
    assert count_nodes(session)[0]["MatMul"] == 1
    return y


def test_the_default_is_full_and_fast_differs(layer):
    model, weights = layer[0].SerializeToString(), layer[1]
    default, full, fast = (
        check_layer(open_session(model, 1, options), weights, 64, 1e-3)
        for options in ({}, {"precision": "full"}, {"precision": "fast"})
    )
    assert np.array_equal(default, full) and not np.array_equal(full, fast)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "half"}, "kdispatch: the option precision is 'half', expected full or fast"),
        ({"precison": "fast"}, "kdispatch: there is no option 'precison'"),
    ],
)
def test_a_bad_option_is_named(layer, options, message):
    with pytest.raises(Exception, match=message):
        open_session(layer[0].SerializeToString(), 1, options)


def test_an_error_becomes_a_status_and_the_session_lives_on(layer):
    session = open_session(layer[0].SerializeToString(), 2, {})
    with pytest.raises(Exception, match=r"kdispatch: MatMul .*\[2, 3\] and \[256, 192\] cannot be"):
        session.run(None, {"input0": np.ones((2, 3), np.float32)})
    check_layer(session, layer[1], 5)


def test_concurrent_runs(layer):
    session = open_session(layer[0].SerializeToString(), 2, {})
    with ThreadPoolExecutor(4) as callers:
        assert len(list(callers.map(lambda rows: check_layer(session, layer[1], rows), range(200))))


def test_weights_in_another_file_are_not_needed_after_opening(layer, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(layer[0], path, save_as_external_data=True, location="weights")
    session = open_session(path, 1, {})
    (tmp_path / "weights").write_bytes(b"")
    check_layer(session, layer[1], 9)


def test_branches_and_what_they_read_from_outside():
    for condition in (False, True):
        g = Graph()
        weights = g.name_of(g.normal(8, 8))
        hidden = g.MatMul(g.input(g.normal(3, 8)), weights)

        def branch(op, hidden=hidden, weights=weights):
            nodes = [helper.make_node("MatMul", [hidden, weights], [f"{op}_in"])]
            nodes.append(helper.make_node(op, [f"{op}_in"], [op]))
            result = helper.make_tensor_value_info(op, TensorProto.FLOAT, None)
            return helper.make_graph(nodes, op, [], [result])

        chosen = g.If(g.input(condition), then_branch=branch("Relu"), else_branch=branch("Sin"))
        taken, _ = g.check(g.MatMul(g.Add(chosen, g.Tanh(hidden)), weights))
        assert taken["MatMul"] >= 2


def test_what_it_would_not_speed_up_or_does_not_understand_is_left():
    g = Graph()
    g.knows = "shape"
    x = g.input(g.normal(1, 2, 64, 64, 64))
    doubles = g.Cast(x, to=TensorProto.DOUBLE)
    rounded = g.DequantizeLinear(g.QuantizeLinear(x, 0.1, np.int8(0)), 0.1, np.int8(0))
    results = (
        g.Relu(g.Add(x, x)),
        g.Conv(x, g.normal(3, 2, 2, 2, 2)),
        g.Cast(g.MatMul(doubles, doubles), to=TensorProto.FLOAT),
        g.MatMul(rounded, g.normal(64, 4)),
    )
    taken, left = g.check(*results, take="faster")
    assert not taken and left["MatMul"] == 2


@pytest.mark.parametrize("rows", [1, 256])
def test_a_product_that_is_known_to_be_tiny_is_left(rows):
    g = Graph()
    g.knows = "shape"
    taken, _ = g.check(g.MatMul(g.input(g.normal(rows, 64)), g.normal(64, 128)), take="faster")
    assert taken["MatMul"] == (rows > 1)


def test_nodes_that_stay_do_not_spoil_their_neighbours():
    g = Graph()
    g.knows = "nothing"
    clipped = g.Cast(g.Clip(g.input([1, 5]), 0, 2), to=TensorProto.FLOAT)
    p = g.Softmax(g.input(g.normal(3, 2)))
    normed = g.Div(p, g.Sqrt(g.Add(g.mean(g.Pow(p, np.float32([2])), [-1]), 1e-5)))
    assert g.check(g.MatMul(g.Add(normed, clipped), g.normal(2, 4)))[0]["MatMul"] == 1

    g = Graph(opset=4)
    y = g.Reshape(g.MatMul(g.input(g.normal(4, 8)), g.normal(8, 8)), shape=[2, 16])
    assert g.check(g.MatMul(y, g.normal(16, 3)))[1] == {"Reshape": 1}


def test_attention_runs_as_one_call(library, tmp_path):
    g = Graph()
    q, keys, v = (g.input(g.normal(2, 3, 8, 8)) for _ in range(3))
    p = g.Softmax(g.Add(g.MatMul(g.Mul(q, 0.5), g.Mul(keys, 0.5)), g.normal(8, 8)))
    log = log_of_runs(library, g, g.MatMul(g.Where(g.IsNaN(p), 0.0, p), v), 1, tmp_path)
    assert " sdpa " in log and " matmul " not in log and " softmax " not in log


@pytest.mark.parametrize(("side", "form"), [(4, "packed "), (56, "winograd")])
def test_only_a_large_image_gets_a_winograd_form(library, tmp_path, side, form):
    g = Graph()
    g.knows = "shape"
    y = g.Conv(g.input(g.normal(1, 128, side, side)), g.normal(128, 128, 3, 3), pads=[1] * 4)
    log = log_of_runs(library, g, y, 1, tmp_path)
    assert form in log and ("winograd" in log) == (side == 56)


SCRIPT = """
import sys, threading
from pathlib import Path
import numpy as np, onnxruntime as ort
from examples.onnx.sessions import PROVIDER, open_session

def use():
    session = open_session(Path(sys.argv[2]), int(sys.argv[3]), {})
    for _ in range(40):
        session.run(None, dict(np.load(sys.argv[4])))

for _ in range(2):
    ort.register_execution_provider_library(PROVIDER, sys.argv[1])
    thread = threading.Thread(target=use)
    thread.start()
    thread.join()
    ort.unregister_execution_provider_library(PROVIDER)
"""


def log_of_runs(library, g, result, threads, folder):
    """Runs a graph 40 times in a new process, unloads the plug-in, and does both again."""
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    onnx.save(g.model(result), model)
    np.savez(inputs, **g.inputs)
    command = [sys.executable, "-c", SCRIPT, library, model, str(threads), inputs]
    environment = os.environ | {"KDISPATCH_VERBOSE": "1"}
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_it_plans_for_the_sessions_threads_and_unloads(library, tmp_path, threads):
    g = Graph()
    y = g.MatMul(g.input(g.normal(512, 256)), g.normal(256, 192))
    log = log_of_runs(library, g, y, threads, tmp_path)
    plans = [line for line in log.splitlines() if "matmul m=512" in line]
    assert len(plans) == 80
    assert any("threads=2" in plan for plan in plans) == (min(threads, os.cpu_count()) == 2)
