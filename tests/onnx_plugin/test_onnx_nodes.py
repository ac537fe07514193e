"""ONNX's own tests of single nodes, from the installed package."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from examples.onnx.sessions import count_nodes, open_session

# Each op that the plug-in takes, and the first of its inputs that it needs as a constant. The
# cases of Clip, Gather and Shape are not of the kinds that it takes, so random graphs cover those.
OPS = dict.fromkeys(
    """MatMul Gemm Conv ConvTranspose Attention LayerNormalization RMSNormalization Relu LeakyRelu
    Gelu HardSwish Softplus Sigmoid Tanh Exp Add Sub Mul Div HardSigmoid Softmax BatchNormalization
    InstanceNormalization GlobalAveragePool MaxPool AveragePool Transpose Reshape Flatten
    Slice Concat Neg Expand""".split()  # noqa: SIM905
) | dict.fromkeys(["ReduceMean", "Squeeze", "Unsqueeze", "Split", "Pad", "Resize"], 1)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def prepare(case, first_constant):
    """Returns the model, with its inputs from `first_constant` on as constants, and the others."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, arrays = model.graph, case.data_sets[0][0]
    inputs = {
        value.name: np.asarray(array) for value, array in zip(graph.input, arrays, strict=True)
    }
    for value in list(graph.input)[first_constant or len(inputs) :]:
        graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(value.name), value.name))
        graph.input.remove(value)
    if graph.node[0].op_type == "LayerNormalization":  # The plug-in does not give the statistics.
        del graph.output[1:]
    # The newest operator sets may be ahead of ONNX Runtime.
    model.opset_import[0].version = min(model.opset_import[0].version, 23)
    model.ir_version = min(model.ir_version, 11)
    return model.SerializeToString(), inputs


def check(session, inputs, case):
    for got, wanted in zip(session.run(None, inputs), case.data_sets[0][1], strict=False):
        np.testing.assert_allclose(got, wanted, case.rtol, 1e-5, err_msg=case.name, strict=True)


@pytest.mark.parametrize("op", OPS)
def test_node(cases, op):
    counts = Counter()
    for case in (case for case in cases if case.model.graph.node[0].op_type == op):
        for first_constant in {OPS[op], 1}:
            model, inputs = prepare(case, first_constant)
            try:
                check(open_session(model, 1), inputs, case)
            except Exception:  # ONNX Runtime lacks this type or attribute, or fails the case.
                continue
            session = open_session(model, 1, {"take": "all"})
            taken, left = count_nodes(session)
            check(session, inputs, case)
            counts["taken"] += taken[op]
            counts["left"] += left[op]
    # These have cases with other types, a third dimension, masks or caches, which stay.
    partly = """Attention Add Sub Mul Div MaxPool AveragePool ConvTranspose ReduceMean
    BatchNormalization InstanceNormalization Pad Resize"""
    assert counts["taken"] > 0
    assert counts["left"] == 0 or op in partly.split()
