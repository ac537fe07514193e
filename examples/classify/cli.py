"""Print the five likeliest ImageNet labels of a photo, by ResNet-18."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from examples.classify.photo import preprocess
from examples.support.command import Parser, replies, reporting_errors, using_precision
from examples.support.model_files import download, model_folder, read_settings

REPOSITORY = "timm/resnet18.a1_in1k"
FILES = ("config.json", "model.safetensors")
LABELS_REPOSITORY = "microsoft/resnet-50"  # timm's config does not name the classes


def logits_of(
    program: Path, folder: Path, pixels: NDArray[np.float32], weights: str = "f32"
) -> NDArray[np.float64]:
    (logits,) = replies([program, folder, weights], pixels.tobytes())
    return np.array(logits, np.float64)


def labels_of(folder: Path, classes: int) -> list[str]:
    """The model's own id2label, else ImageNet's, else the classes' numbers."""
    names = read_settings(folder / "config.json").get("id2label", {})
    if not names and classes == 1000:
        config = download(LABELS_REPOSITORY, ["config.json"]) / "config.json"
        names = read_settings(config).get("id2label", {})
    return [names.get(str(index), f"class {index}") for index in range(classes)]


def main(program: Path, words: Sequence[str]) -> None:
    parser = Parser(prog="./run example classify", description=__doc__)
    parser.add_argument("photo", type=Path, metavar="PHOTO")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"a folder with {', '.join(FILES)} (default: download {REPOSITORY})",
    )
    parser.add_argument("--weights", choices=("f32", "int8"), default="f32", help="default: f32")
    parser.add_precision()
    arguments = parser.parse_args(words)
    with reporting_errors("classify"), using_precision(arguments.precision):
        pixels = preprocess(arguments.photo)
        folder = model_folder(arguments.model, REPOSITORY, FILES)
        logits = logits_of(program, folder, pixels, arguments.weights)
        labels = labels_of(folder, len(logits))
        odds = np.exp(logits - logits.max())
        for index in np.argsort(-logits)[:5]:
            print(f"{odds[index] / odds.sum():6.1%}  {labels[index]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
