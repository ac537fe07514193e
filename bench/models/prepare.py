"""Fills a folder for each model with what the contestants read. Files already there are kept."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from huggingface_hub import hf_hub_download

from driver.build import install_quantizer, run_quietly
from examples.generate.folder import folder_settings
from examples.generate.gguf_file import GgufFile
from examples.support.model_files import download, read_tokenizer
from examples.support.sources import locate
from examples.transcribe import audio, spectrogram
from examples.transcribe.model import Model as WhisperModel
from tests.models import speech
from tests.models.write_gguf import write_gguf

from . import blocks, exports, random_qwen, reference, resnet
from .checkpoint import Array, Checkpoint
from .gguf_model import GgufModel

# The GNU Free Documentation License 1.3, by the Free Software Foundation, from Debian's base-files.
TEXT = Path("/usr/share/common-licenses/GFDL-1.3")
F16 = "f16.gguf"

Maker = Callable[[Path, Path], None]  # given the model's folder, writes the file at the second path


@dataclass(frozen=True)
class Model:
    repository: str
    case: Callable[[Path, str], Sequence[Array]]  # given the folder and a shape, a file's lines
    files: Mapping[str, Maker] = field(default_factory=dict)
    peer_files: Mapping[str, Maker] = field(default_factory=dict)


def published(repository: str, name: str) -> Maker:
    return lambda _, target: target.symlink_to(hf_hub_download(repository, name))


def write_lines(target: Path, lines: Sequence[Array]) -> None:
    target.write_text("".join(" ".join(map(str, line.flat)) + "\n" for line in lines))


def write_case(model: Model, shape: str, folder: Path, target: Path) -> None:
    write_lines(target, model.case(folder, shape))


def write_text(repository: str, _folder: Path, target: Path) -> None:
    """The tokens of TEXT with its lines unwrapped, for harness/perplexity.hpp."""
    if not TEXT.exists():
        raise SystemExit(f"this suite needs {TEXT}, which Debian and Ubuntu have")
    paragraphs = (" ".join(part.split()) for part in TEXT.read_text().split("\n\n"))
    tokenizer = read_tokenizer(download(repository, ["tokenizer.json"]))
    tokens = tokenizer.encode("\n\n".join(filter(None, paragraphs)))
    write_lines(target, [np.array(tokens.ids)])


def write_f16(repository: str, _folder: Path, target: Path) -> None:
    write_gguf(locate(repository), target)


def write_quantized(write_source: Maker, file_type: str, folder: Path, target: Path) -> None:
    quantizer = install_quantizer(build_dir=folder.parent.parent)
    with TemporaryDirectory(dir=folder) as scratch:
        write_source(folder, Path(scratch, F16))
        run_quietly(quantizer, Path(scratch, F16), target, file_type)


def write_settings(folder: Path, target: Path) -> None:
    target.write_text(json.dumps(folder_settings(folder)))


def gguf_name(file_type: str = "Q4_K_M") -> str:
    return f"{file_type.lower()}.gguf"


def write_index(file: str, folder: Path, target: Path) -> None:
    target.write_text(json.dumps(GgufFile(folder / file).index()))


def write_bytes_read(file: str, folder: Path, target: Path) -> None:
    model = GgufModel(folder / file)
    weights, cached_token = model.weight_bytes_of_a_token(), model.cache_bytes_of_a_token()
    target.write_text(json.dumps({"weights": weights, "cached_token": cached_token}))


def write_logits(length: int, folder: Path, target: Path) -> None:
    """What the file's weights make of the text without any rounding, for harness/perplexity.hpp."""
    tokens = np.loadtxt(folder / "text.txt", int)[None, :length]
    logits = reference.decoder(GgufModel(folder / gguf_name()), tokens, slice(None))
    logits.astype(np.float32).tofile(target)


def extents_of(shape: str) -> list[int]:
    return [int(extent) for extent in shape.split("x")]


def checkpoint_model(
    repository: str,
    output_of: Callable[[Path, Array], Array],
    files: Mapping[str, Maker],
    peer_files: Mapping[str, Maker],
) -> Model:
    """We read its safetensors. A case is random tokens and their output."""

    def case(folder: Path, shape: str) -> Sequence[Array]:
        vocabulary = Checkpoint(folder).config.get("vocab_size", 256)  # an image model takes bytes
        tokens = np.random.default_rng(1).integers(vocabulary, size=extents_of(shape))
        return tokens, output_of(folder, tokens)

    own = {name: published(repository, name) for name in ("config.json", "model.safetensors")}
    return Model(repository, case, {**own, **files}, peer_files)


def quantized_files(write_source: Maker, file_type: str) -> dict[str, Maker]:
    file = gguf_name(file_type)
    return {
        file: partial(write_quantized, write_source, file_type),
        f"{file}.index.json": partial(write_index, file),
        "bytes.json": partial(write_bytes_read, file),
    }


def quantized_model(repository: str, file_type: str = "Q4_K_M") -> Model:
    """A case is the start of the text, so that tokens reach the experts as they do in use."""
    file = gguf_name(file_type)

    def case(folder: Path, shape: str) -> Sequence[Array]:
        batch, length = extents_of(shape)
        text = np.loadtxt(folder / "text.txt", int)
        if length > len(text):
            # Too long for double precision. It ends by repeating random tokens from near its
            # start, and only from there can the next one be known.
            tokens = np.resize(text, length + 1)
            tokens[500:540] = tokens[-40:] = np.random.default_rng(1).choice(np.unique(text), 40)
            return tokens[:-1], tokens[-1:]
        tokens = text[: batch * length].reshape(batch, length)
        return tokens, reference.decoder(GgufModel(folder / file), tokens)

    files = quantized_files(partial(write_f16, repository), file_type)
    return Model(repository, case, {"text.txt": partial(write_text, repository), **files})


def random_hybrid_model() -> Model:
    def case(folder: Path, shape: str) -> Sequence[Array]:
        tokens = np.random.default_rng(1).integers(100_000, size=extents_of(shape))
        return tokens, reference.decoder(GgufModel(folder / gguf_name()), tokens)

    def write_source(_folder: Path, target: Path) -> None:
        random_qwen.write_f16(Path(hf_hub_download(SMALL_DECODER, "tokenizer.json")), target)

    return Model("", case, quantized_files(write_source, "Q4_K_M"))


def whisper_model(repository: str) -> Model:
    """The case is a window's spectrogram, and the tokens of what is said in it."""

    def case(folder: Path, _shape: str) -> Sequence[Array]:
        model = WhisperModel(repository)
        samples = audio.read_audio(speech.speak("window", folder / "speech.wav"))
        spoken = read_tokenizer(model.folder).encode(f" {speech.STORY}", add_special_tokens=False)
        return spectrogram.log_mel(samples, model.mels), np.array(spoken.ids)

    def write_rules(_folder: Path, target: Path) -> None:
        target.write_text(json.dumps(WhisperModel(repository).rules("en")))

    own = {name: published(repository, name) for name in ("config.json", "model.safetensors")}
    words = {name: published(repository, name) for name in ("vocab.json", "added_tokens.json")}
    return Model(repository, case, {**own, "rules.json": write_rules}, words)


SMALL_DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE_DECODER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODELS = {
    "minilm": checkpoint_model(
        "sentence-transformers/all-MiniLM-L6-v2",
        lambda folder, tokens: reference.minilm(Checkpoint(folder), tokens),
        files={},
        peer_files={
            "model.onnx": published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
            "fused.onnx": partial(exports.fuse_bert, multi_head=False),
            "fused-multi-head.onnx": partial(exports.fuse_bert, multi_head=True),
        },
    ),
    "decoder": checkpoint_model(
        SMALL_DECODER,
        lambda folder, tokens: reference.decoder(GgufModel(folder / F16), tokens),
        files={"settings.json": write_settings, F16: partial(write_f16, SMALL_DECODER)},
        peer_files={},
    ),
    "resnet": checkpoint_model(
        "timm/resnet18.a1_in1k",
        lambda folder, tokens: resnet.logits(Checkpoint(folder), tokens),
        files={},
        peer_files={"model.onnx": resnet.write_onnx},
    ),
    "smollm2-1.7b": quantized_model(LARGE_DECODER),
    "smollm2-1.7b-iq3_s": quantized_model(LARGE_DECODER, "IQ3_S"),
    "smollm2-1.7b-q2_k": quantized_model(LARGE_DECODER, "Q2_K"),
    "granite-1b": quantized_model("ibm-granite/granite-3.1-1b-a400m-instruct"),
    "qwen3.5-0.8b-random": random_hybrid_model(),
    **{f"whisper-{size}": whisper_model(f"openai/whisper-{size}") for size in ("tiny", "small")},
    "blocks": Model("", lambda _, gguf_type: blocks.random_blocks(gguf_type)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", choices=MODELS)
    others = (
        "or text, for perplexity; or logits-LENGTH, for the divergence; or GGUF types, for blocks"
    )
    parser.add_argument("shapes", nargs="+", metavar="BATCHxLENGTH", help=others)
    parser.add_argument("--peers", action="store_true", help="write the peers' files too")
    arguments = parser.parse_args()

    model = MODELS[arguments.model]
    files: dict[str, Maker] = {
        **model.files,
        **{
            f"{shape}.txt": partial(write_text, model.repository)
            if shape == "text"
            else partial(write_case, model, shape)
            for shape in arguments.shapes
            if not shape.startswith("logits-")
        },
        **{
            f"{shape}.f32": partial(write_logits, int(shape.removeprefix("logits-")))
            for shape in arguments.shapes
            if shape.startswith("logits-")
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
