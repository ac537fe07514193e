"""The same weights, in f32, in the forms that the peers read."""

# mypy: disable-error-code="import-not-found, import-untyped"
from pathlib import Path

from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions

from .checkpoint import Checkpoint


def fuse_bert(folder: Path, target: Path, multi_head: bool) -> None:
    """The folder's model.onnx after ONNX Runtime's transformer optimiser."""
    config = Checkpoint(folder).config
    options = FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    optimizer.optimize_model(
        str(folder / "model.onnx"),
        num_heads=config["num_attention_heads"],
        hidden_size=config["hidden_size"],
        optimization_options=options,
        opt_level=0,  # The session runs the general optimisations, for the CPU that it finds.
    ).save_model_to_file(str(target))
