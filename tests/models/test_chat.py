"""What the generate example takes from a folder besides its weights, and how it finds a model."""

import os
import subprocess
import sys
import time

import pytest
from tiny_models import TEMPLATE, TOKENS, write_folder, write_json
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.chat import folder_chat


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "tiny", "llama")


def prompt_of(folder):
    return "".join(TOKENS[token] for token in folder_chat(folder).tokenize("Hi"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "Hi"),
        ({"chat_template": TEMPLATE, "bos_token": "<s>"}, "<s><user>Hi<model>"),
        ({"chat_template": TEMPLATE, "bos_token": {"content": "<s>"}}, "<s><user>Hi<model>"),
        ({"chat_template": [{"name": "default", "template": TEMPLATE}]}, "<user>Hi<model>"),
        ({"chat_template": "{{ strftime_now('%Y') }}"}, time.strftime("%Y")),
        ({"chat_template": "{% for c in 'ab' %}{{ c }}{% break %}{% endfor %}"}, "a"),
    ],
)
def test_template_in_the_settings(folder, settings, expected):
    write_json(folder / "tokenizer_config.json", settings)
    assert prompt_of(folder) == expected


def test_template_in_its_own_file_goes_first(folder):
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}{{ eos_token }}")
    assert prompt_of(folder) == "Hi</s>"


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("chat_template.jinja", b"{% if %}", "chat_template: Expected an expression"),
        ("chat_template.jinja", b"{{ raise_exception('No.') }}", "chat_template: No."),
        ("chat_template.jinja", b"{{ 1 + 'a' }}", "chat_template: unsupported operand"),
        ("chat_template.jinja", b"\xff", "'utf-8' codec can't decode"),
        ("tokenizer_config.json", b'{"chat_template": [1]}', "no chat_template is named default"),
        ("generation_config.json", b'{"eos_token_id": "2"}', "eos_token_id is '2'"),
        ("generation_config.json", b"[]", "the file is not a JSON object"),
    ],
)
def test_bad_files_are_refused(refusal, folder, file, text, cause):
    (folder / file).write_bytes(text)
    assert f"{file}: {cause}" in refusal(folder)


@pytest.mark.parametrize("as_list", [False, True])
def test_generation_config_ends_the_answer(generate_program, folder, capfd, as_list):
    request = {"prompt": folder_chat(folder).tokenize("Hi"), "max_tokens": 3}
    *_, third, _ = cli.replies(generate_program, folder, request)
    ends = [1, third["token"]] if as_list else third["token"]
    write_json(folder / "generation_config.json", {"eos_token_id": ends})
    cli.main(generate_program, ["Hi", "--model", str(folder)])
    err = capfd.readouterr().err
    assert "decode: 2 tokens" in err
    assert "stopped" not in err


@pytest.fixture
def on_the_hub(generate_program, tmp_path):
    """Runs the command offline, on a hub cache that holds me/tiny."""
    repository, commit = tmp_path / "hub" / "models--me--tiny", "1" * 40
    for part in ("refs", "snapshots"):
        (repository / part).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    snapshot = write_folder(repository / "snapshots" / commit, "llama")
    write_gguf(snapshot, snapshot / "tiny.gguf")
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}

    def run(model):
        words = [cli.__file__, generate_program, "Hi", "--max-tokens", "16", "--model", model]
        return subprocess.run(
            [sys.executable, *words], env=environment, capture_output=True, text=True, check=False
        )

    return run


def test_hub_names_give_the_answer_of_the_folder(on_the_hub, folder):
    expected = on_the_hub(folder)
    assert expected.stdout.strip()
    for name in ("me/tiny", "me/tiny:tiny.gguf"):
        found = on_the_hub(name)
        assert (found.returncode, found.stdout) == (0, expected.stdout)


def test_file_that_the_hub_lacks_is_named(on_the_hub):
    found = on_the_hub("me/tiny:other.gguf")
    assert (found.returncode, found.stdout) == (1, "")
    assert found.stderr.startswith("generate: cannot download me/tiny:other.gguf")


@pytest.mark.parametrize("name", ["nothing", "models/nothing.gguf", "./a/b", "/a/b", "a/b:c.bin"])
def test_missing_path_is_not_taken_for_a_hub_name(refusal, name):
    assert f"{name} is not a folder, a file" in refusal(name)


def test_missing_files_are_named(refusal, tmp_path):
    write_json(tmp_path / "config.json", {})
    assert "lacks tokenizer.json, tokenizer_config.json, model.safetensors" in refusal(tmp_path)
