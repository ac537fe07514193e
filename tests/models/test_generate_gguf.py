"""SmolLM2 as a GGUF file, against what transformers computes (see make_smollm2_reference.py)."""

import json
import re
import subprocess
import sys
from pathlib import Path

import generation
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.folder import folder_chat
from examples.generate.gguf_file import GgufFile

REFERENCE = json.loads(Path(__file__).with_name("smollm2_reference.json").read_text())
SHORT = REFERENCE["short"]


@pytest.fixture(scope="module")
def file(generate_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smollm2.gguf"
    write_gguf(generate_folder, path, lambda name: Type.Q8_0 if "ffn" in name else Type.F16)
    yield GgufFile(path)
    path.unlink()


def test_tokenizer_and_template_match(file, generate_folder):
    chat = file.chat()
    for expected in (SHORT, REFERENCE["long"]):
        assert chat.tokenize(expected["text"]) == expected["prompt"]
    odd = "  It's 12345.6\t\r\n\n<|im_end|>東京 🙂 DON'T   x"
    assert chat.tokenize(odd) == folder_chat(generate_folder).tokenize(odd)
    assert chat.end_tokens == [0, 2, 4]  # <|endoftext|>, <|im_end|> and <reponame>


@pytest.mark.parametrize("prompt", ["short", "long"])
def test_logits_are_near(generate_program, file, prompt):
    expected = REFERENCE[prompt]
    request = {key: expected[key] for key in ("prompt", "logits_of")} | {"gguf": file.index()}
    first, _ = generation.replies(generate_program, file.path, request)
    assert np.sqrt(np.mean(np.square(np.subtract(first["logits"], expected["logits"][0])))) < 0.8


def test_command_prints_the_answer_and_the_speeds(generate_program, file, capfd):
    """The third word leads by 0.07, and 8 bits move a logit by about 0.13."""
    cli.main(generate_program, [SHORT["text"], "--max-tokens", "2", "--model", str(file.path)])
    out, err = capfd.readouterr()
    assert out.split() == SHORT["answer"].split()[:2]
    rate = r"tokens, \d+\.\d a second\n"
    assert re.fullmatch(f"stopped at --max-tokens\nprefill: 36 {rate}decode: 1 {rate}", err)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_peak_memory_is_near_the_size_of_the_file(generate_program, file):
    """So many logits fill the pipe, which keeps the program alive while we look."""
    request = {"gguf": file.index(), "prompt": SHORT["prompt"], "logits_of": list(range(40000))}
    with subprocess.Popen(
        [generate_program, file.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        with process.stdin:
            json.dump(request, process.stdin)
        assert process.stdout.read(1) == "{"
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.stdout.read()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])
    assert peak < 1.15 * file.path.stat().st_size
