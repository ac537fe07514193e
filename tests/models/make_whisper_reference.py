"""Writes whisper_reference.json from the published implementation, in f32 on the CPU.

It needs transformers and PyTorch, which the tests themselves do not. Run it from the root.
"""

import json
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from speech import RECORDINGS, speak

from examples.transcribe.audio import RATE, read_audio

REPOSITORY = "openai/whisper-tiny"


def transcribe(model, extractor, samples):
    whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
    inputs = extractor(
        samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole
    )
    features = inputs.input_features
    tokens = model.generate(**inputs, task="transcribe", return_timestamps=bool(whole))
    return {
        "language": model.detect_language(features[..., :3000]).item(),
        "tokens": tokens[0].tolist(),
        "levels": [round(level, 5) for level in features[0].T.flatten()[::4001].tolist()],
    }


def main():
    model = transformers.WhisperForConditionalGeneration.from_pretrained(REPOSITORY).eval()
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(REPOSITORY)
    entries = {"made_by": f"transformers {transformers.__version__}, torch {torch.__version__}"}
    with TemporaryDirectory() as folder:
        for name in RECORDINGS:
            path = speak(name, Path(folder, "speech.wav"))
            entries[name] = {"crc32": zlib.crc32(path.read_bytes())}
            entries[name] |= transcribe(model, extractor, read_audio(path))
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(__file__).with_name("whisper_reference.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
