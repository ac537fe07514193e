"""Settings that libraries read from the environment as they are imported."""

import os

# This keeps transformers' notes, such as that PyTorch was not found, off the user's terminal.
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "critical")
# Otherwise ONNX Runtime sends usage data to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
