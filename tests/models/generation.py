"""Runs generate's C++ program on tokens, without the tokenizer of its command."""

import json

from examples.generate.cli import describe
from examples.support import command


def replies(program, model, request):
    """For a GGUF file, the request must hold the index."""
    settings = describe(model, None)[1] if model.is_dir() else {}
    return command.replies([program, model], json.dumps({**settings, **request}).encode())
