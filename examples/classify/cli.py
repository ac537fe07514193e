"""Print the five likeliest ImageNet labels of a photo, by ResNet-18."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from examples.support.model_files import ModelError, download, model_folder, read_settings

REPOSITORY = "timm/resnet18.a1_in1k"
FILES = ("config.json", "model.safetensors")
LABELS_REPOSITORY = "microsoft/resnet-50"  # timm's config does not name the classes
SIDE = 224
RESIZED = int(SIDE / 0.95)
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def preprocess(photo: Path) -> NDArray[np.float32]:
    """As timm does: resize the shorter side, crop the centre and normalise."""
    with Image.open(photo) as file:
        image = file.convert("RGB")
    width, height = (RESIZED * extent // min(image.size) for extent in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    pixels = np.asarray(image.crop((left, top, left + SIDE, top + SIDE)))
    return np.asarray((pixels / 255 - MEAN) / DEVIATION, np.float32)


def logits_of(program: Path, folder: Path, pixels: NDArray[np.float32]) -> NDArray[np.float64]:
    """Run the C++ model, which reports its own errors on stderr."""
    done = subprocess.run(
        [program, folder], input=pixels.tobytes(), stdout=subprocess.PIPE, check=True
    )
    return np.array(json.loads(done.stdout), np.float64)


def labels_of(folder: Path, classes: int) -> list[str]:
    """The model's own id2label, else ImageNet's, else the classes' numbers."""
    names = read_settings(folder / "config.json").get("id2label", {})
    if not names and classes == 1000:
        try:
            config = download(LABELS_REPOSITORY, ["config.json"]) / "config.json"
            names = read_settings(config).get("id2label", {})
        except ModelError:
            print(f"classify: cannot get label names from {LABELS_REPOSITORY}", file=sys.stderr)
    return [names.get(str(index), f"class {index}") for index in range(classes)]


def main(program: Path, words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run example classify", description=__doc__)
    parser.add_argument("photo", type=Path, metavar="PHOTO")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"a folder with {', '.join(FILES)} (default: download {REPOSITORY})",
    )
    arguments = parser.parse_args(words)
    try:
        pixels = preprocess(arguments.photo)
        folder = model_folder(arguments.model, REPOSITORY, FILES)
        logits = logits_of(program, folder, pixels)
        labels = labels_of(folder, len(logits))
    except (ModelError, OSError, Image.DecompressionBombError) as error:
        sys.exit(f"classify: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode if error.returncode > 0 else f"classify: {error}")
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {labels[index]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
