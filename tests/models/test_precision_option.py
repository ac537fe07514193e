"""How --precision and KDISPATCH_PRECISION reach each example's program."""

import os

import pytest
from pictures import picture
from speech import speak

from examples.classify import cli as classify
from examples.generate import cli as generate
from examples.minilm import cli as minilm
from examples.transcribe import cli as transcribe

VARIABLE = "KDISPATCH_PRECISION"


@pytest.fixture(params=["classify", "generate", "minilm", "transcribe"])
def command(request, tmp_path):
    """Runs an example's command on a program, with its input and any further words."""
    if request.param == "classify":
        picture("wide").save(tmp_path / "photo.png")
        cli, inputs = classify, [str(tmp_path / "photo.png")]
    elif request.param == "transcribe":
        cli, inputs = transcribe, [str(speak("german", tmp_path / "speech.wav"))]
    else:
        cli, inputs = {"generate": generate, "minilm": minilm}[request.param], ["tea", "milk"]

    def run(program, *words):
        with pytest.raises(SystemExit) as stop:
            cli.main(program, [*inputs, *words])
        return stop.value.code

    return run


@pytest.mark.parametrize(
    ("variable", "words", "expected"),
    [
        (None, ["--precision", "fast"], "fast"),
        ("fast", ["--precision", "full"], "full"),
        ("fast", [], "fast"),
    ],
)
def test_option_overrides_the_variable(command, tmp_path, monkeypatch, variable, words, expected):
    monkeypatch.delenv(VARIABLE, raising=False)
    if variable:
        monkeypatch.setenv(VARIABLE, variable)
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\nprintf %s "${VARIABLE}" > "$0.saw"\nexit 3\n')
    program.chmod(0o700)
    assert command(program, *words) == 3
    assert (tmp_path / "program.saw").read_text() == expected
    assert os.environ.get(VARIABLE) == variable


def test_unknown_word_lists_the_valid_ones(command, capfd):
    assert command("program", "--precision", "half") == 2
    (line,) = capfd.readouterr().err.replace("'", "").splitlines()
    assert "--precision: invalid choice: half (choose from full, fast)" in line
