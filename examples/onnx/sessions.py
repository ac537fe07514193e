"""Makes sessions of ONNX Runtime, with the plug-in or without it."""

from collections import Counter
from functools import cache
from pathlib import Path

import onnxruntime as ort

from examples.support.model_files import ModelError

PROVIDER = "KdispatchExecutionProvider"
# The plug-in runs from 1.23 on, but only 1.24 tells which provider took which node.
OLDEST_VERSION = (1, 24)


def check_version() -> None:
    if tuple(map(int, ort.__version__.split(".")[:2])) < OLDEST_VERSION:
        raise ModelError(f"ONNX Runtime {ort.__version__} is too old: this command needs 1.24")


@cache
def register(library: Path) -> None:
    ort.register_execution_provider_library(PROVIDER, str(library))


def open_session(
    model: Path | bytes, threads: int = 0, plug_in: dict[str, str] | None = None
) -> ort.InferenceSession:
    """`plug_in` holds the options of the registered plug-in. With None, the session lacks it."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors arrive as exceptions.
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if plug_in is not None:
        devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
        options.add_provider_for_devices(devices, plug_in)
    # With its fallback, ONNX Runtime would answer an error by dropping the plug-in.
    return ort.InferenceSession(model, options, enable_fallback=False)


def count_nodes(session: ort.InferenceSession) -> tuple[Counter[str], Counter[str]]:
    """Return how many nodes of each op the plug-in took, and how many it left."""
    taken: Counter[str] = Counter()
    left: Counter[str] = Counter()
    for part in session.get_provider_graph_assignment_info():
        (taken if part.ep_name == PROVIDER else left).update(n.op_type for n in part.get_nodes())
    return taken, left
