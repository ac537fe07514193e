"""Builds small graphs, and compares the plug-in with ONNX Runtime's own provider on them."""

import random

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from examples.onnx.sessions import count_nodes, open_session

TOLERANCE = {"full": 2e-5, "fast": 4e-3}


class Graph:
    """`graph.Add(a, 1.0)` adds a node, and returns the name of its output."""

    def __init__(self, seed=0, opset=20):
        self.seed, self.opset = seed, opset
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants, self.declared, self.inputs, self.outputs = [], [], [], {}, []
        # Models declare all of a shape, only its rank, or nothing.
        self.knows = self.random.choice(["shape", "rank", "nothing"])

    def pick(self, *choices):
        return self.random.choice(choices)

    def normal(self, *shape, scale=1.0):
        return (scale * self.numbers.standard_normal(shape)).astype(np.float32)

    def input(self, array):
        name, array = f"input{len(self.inputs)}", np.asarray(array)
        shape = {"shape": array.shape, "rank": [None] * array.ndim}.get(self.knows)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.declared.append(helper.make_tensor_value_info(name, kind, shape))
        self.inputs[name] = array
        return name

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def either(self, array):
        """An input or a constant."""
        return self.pick(self.input, self.name_of)(array)

    def swapped(self, op, a, b):
        """A node that has its two inputs in either order."""
        return getattr(self, op)(*self.pick((a, b), (b, a)))

    def mean(self, x, axes, **attributes):
        if self.opset < 18:
            return self.ReduceMean(x, axes=axes, **attributes)
        return self.ReduceMean(x, axes, **attributes)

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"value{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self.name_of(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def expose_one(self):
        """Makes an intermediate value an output too, which no fusion may then remove."""
        floats = [node for node in self.nodes if node.op_type not in ("IsNaN", "Shape")]
        self.outputs.append(self.pick(*floats).output[0])

    def model(self, *results):
        names = dict.fromkeys([*results, *self.outputs])
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.declared, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, *results, tolerance=0.0, **options):
        """Returns the ops that the plug-in took, and those that it left."""
        model = self.model(*results).SerializeToString()
        # The reference runs the graph that the plug-in sees, without the later, inexact fusions.
        plain = ort.SessionOptions()
        plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        plain.intra_op_num_threads, plain.log_severity_level = 1, 4
        expected = ort.InferenceSession(model, plain).run(None, self.inputs)
        precision = options.setdefault("precision", self.pick("full", "full", "fast"))
        if self.knows != "nothing":  # It would leave a graph that it knows to be so small.
            options.setdefault("take", "all")
        session = open_session(model, self.pick(1, 2), options)
        before = {name: array.copy() for name, array in self.inputs.items()}
        for _ in range(2):  # The second run would show a constant that the first overwrote.
            for wanted, got in zip(expected, session.run(None, self.inputs), strict=True):
                assert_close(got, wanted, max(tolerance, TOLERANCE[precision]), f"seed {self.seed}")
        np.testing.assert_equal(self.inputs, before)
        return count_nodes(session)


def assert_close(got, wanted, tolerance, message=""):
    """Each element must be within `tolerance` times the largest, and any NaN in the same place."""
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(got, wanted, 0, tolerance * largest, err_msg=message, strict=True)
