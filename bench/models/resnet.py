"""timm's ResNet-18 with batch norm folded in, as an ONNX graph."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from .checkpoint import Array, Checkpoint

SIDE = 224


def _model(checkpoint: Checkpoint, precision: type[np.float32 | np.float64]) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def constant(values: Array) -> str:
        constants.append(numpy_helper.from_array(values.astype(precision), f"w{len(constants)}"))
        return constants[-1].name

    def node(op: str, *inputs: str, **attributes: int | list[int]) -> str:
        output = f"x{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [output], None, None, None, None, **attributes))
        return output

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        variance = checkpoint[f"{norm}.running_var"].astype(np.float64)
        scale = checkpoint[f"{norm}.weight"] / np.sqrt(variance + 1e-5)
        weights = checkpoint[f"{name}.weight"] * scale[:, None, None, None]
        bias = checkpoint[f"{norm}.bias"] - checkpoint[f"{norm}.running_mean"] * scale
        pads = [weights.shape[-1] // 2] * 4
        return node("Conv", x, constant(weights), constant(bias), strides=[stride] * 2, pads=pads)

    x = node("Relu", conv("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in range(8):
        at = f"layer{block // 2 + 1}.{block % 2}"
        stride = 2 if block in (2, 4, 6) else 1
        inner = node("Relu", conv(x, f"{at}.conv1", f"{at}.bn1", stride))
        if stride > 1:
            x = conv(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        x = node("Relu", node("Add", conv(inner, f"{at}.conv2", f"{at}.bn2", 1), x))
    x = node("Flatten", node("GlobalAveragePool", x))
    node("Gemm", x, constant(checkpoint["fc.weight"]), constant(checkpoint["fc.bias"]), transB=1)
    nodes[-1].output[0] = "logits"

    element = helper.np_dtype_to_tensor_dtype(np.dtype(precision))
    image = helper.make_tensor_value_info("image", element, [1, 3, SIDE, SIDE])
    result = helper.make_tensor_value_info("logits", element, [1, checkpoint.config["num_classes"]])
    graph = helper.make_graph(nodes, "resnet18", [image], [result], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def logits(checkpoint: Checkpoint, picture: Array) -> Array:
    """Of a channels-last picture's bytes, in double precision, by ONNX's NumPy evaluator."""
    image = (picture / 64 - 2).reshape(1, SIDE, SIDE, 3).transpose(0, 3, 1, 2)
    outputs = ReferenceEvaluator(_model(checkpoint, np.float64)).run(None, {"image": image})
    return np.asarray(outputs)[0, :]


def write_onnx(folder: Path, target: Path) -> None:
    onnx.save(_model(Checkpoint(folder), np.float32), target)
