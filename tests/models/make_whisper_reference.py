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
WINDOW = 30 * RATE


def transcribe(model, extractor, samples):
    """Each window gets a spectrogram of its own, as it does when a recording is streamed."""

    def features(start):
        window = samples[start : start + WINDOW]
        return extractor(window, sampling_rate=RATE, return_tensors="pt").input_features

    settings, language = model.generation_config, model.detect_language(features(0)).item()
    code = next(code for code, token in settings.lang_to_id.items() if token == language)
    timed, first_time = len(samples) > WINDOW, settings.no_timestamps_token_id + 1
    tokens, start = [], 0
    while start < len(samples):
        (text,) = model.generate(
            features(start),
            language=code,
            task="transcribe",
            return_timestamps=timed,
            force_unique_generate_call=True,
        ).tolist()
        text = [token for token in text if not settings.eos_token_id <= token < first_time]
        is_partial = text[-2] >= first_time  # The last timestamp starts a phrase that is cut off.
        start += (text.pop() - first_time) * RATE // 50 if is_partial else WINDOW
        tokens += text
    return {
        "language": language,
        "tokens": tokens,
        "levels": [round(level, 5) for level in features(0)[0].T.flatten()[::4001].tolist()],
    }


def main():
    model = transformers.WhisperForConditionalGeneration.from_pretrained(REPOSITORY).eval()
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(REPOSITORY)
    entries = {"made_by": f"transformers {transformers.__version__}, torch {torch.__version__}"}
    with TemporaryDirectory() as folder:
        for name in RECORDINGS:
            path = speak(name, Path(folder, "speech.wav"))
            entries[name] = {"crc32": zlib.crc32(path.read_bytes())}
            entries[name] |= transcribe(model, extractor, read_audio(path)[0])
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(__file__).with_name("whisper_reference.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
