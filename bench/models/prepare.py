"""Fills a folder for each model with what the contestants read. Files already there are kept."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from . import exports, reference, resnet
from .checkpoint import Array, Checkpoint

# The GNU Free Documentation License 1.3, by the Free Software Foundation, from Debian's base-files.
TEXT = Path("/usr/share/common-licenses/GFDL-1.3")

Maker = Callable[[Path, Path], None]  # given the model's folder, writes the file at the second path


@dataclass(frozen=True)
class Model:
    repository: str
    reference: Callable[[Checkpoint, Array], Array]
    peer_files: Mapping[str, Maker]


def published(repository: str, name: str) -> Maker:
    return lambda _, target: target.symlink_to(hf_hub_download(repository, name))


MODELS = {
    "minilm": Model(
        "sentence-transformers/all-MiniLM-L6-v2",
        reference.minilm,
        {
            "model.onnx": published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
            "fused.onnx": partial(exports.fuse_bert, multi_head=False),
            "fused-multi-head.onnx": partial(exports.fuse_bert, multi_head=True),
        },
    ),
    "decoder": Model(
        "HuggingFaceTB/SmolLM2-135M-Instruct", reference.decoder, {"model.gguf": exports.write_gguf}
    ),
    "resnet": Model("timm/resnet18.a1_in1k", resnet.logits, {"model.onnx": resnet.write_onnx}),
}


def write_case(model: Model, shape: str, folder: Path, target: Path) -> None:
    """Two lines of numbers, for harness/model_workload.hpp: random tokens, and their output."""
    checkpoint = Checkpoint(folder)
    extents = [int(extent) for extent in shape.split("x")]
    vocabulary = checkpoint.config.get("vocab_size", 256)  # an image model takes bytes
    tokens = np.random.default_rng(1).integers(vocabulary, size=extents)
    lines = (tokens, model.reference(checkpoint, tokens))
    target.write_text("".join(" ".join(map(str, line.flat)) + "\n" for line in lines))


def write_text(model: Model, _folder: Path, target: Path) -> None:
    """The tokens of TEXT with its lines unwrapped, for harness/perplexity.hpp."""
    if not TEXT.exists():
        raise SystemExit(f"perplexity needs {TEXT}, which Debian and Ubuntu have")
    paragraphs = (" ".join(part.split()) for part in TEXT.read_text().split("\n\n"))
    tokenizer = Tokenizer.from_file(hf_hub_download(model.repository, "tokenizer.json")).compile()
    tokens = tokenizer.encode("\n\n".join(filter(None, paragraphs)), padding=None, truncation=None)
    target.write_text(" ".join(map(str, tokens.ids)) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("shapes", nargs="+", metavar="BATCHxLENGTH", help="or text, for perplexity")
    parser.add_argument("--peers", action="store_true", help="write the peers' files too")
    arguments = parser.parse_args()

    model = MODELS[arguments.model]
    files: dict[str, Maker] = {
        **{
            name: published(model.repository, name) for name in ("config.json", "model.safetensors")
        },
        **{
            f"{shape}.txt": partial(write_text, model)
            if shape == "text"
            else partial(write_case, model, shape)
            for shape in arguments.shapes
        },
        **(model.peer_files if arguments.peers else {}),
    }
    folder = arguments.folder / arguments.model
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in files.items():
        if not (folder / name).exists():
            draft = folder / f"part-{name}"
            draft.unlink(missing_ok=True)
            make(folder, draft)
            draft.replace(folder / name)


if __name__ == "__main__":
    main()
