"""Keeps transformers' notes, such as that PyTorch was not found, off the user's terminal."""

import os

# transformers reads this while it is imported, and the first note comes then.
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "critical")
