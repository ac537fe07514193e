"""What the generate example takes from a folder besides its weights, and how it finds a model."""

import time

import generation
import jinja2
import pytest
from tiny_models import TEMPLATE, TOKENS, rewrite, write_folder, write_json
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.folder import folder_chat
from examples.generate.gguf_file import GgufFile
from examples.generate.output import Output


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
        (
            {"chat_template": TEMPLATE, "bos_token": {"__type": "AddedToken", "content": "<s>"}},
            "<s><user>Hi<model>",
        ),
        ({"chat_template": [{"name": "default", "template": TEMPLATE}]}, "<user>Hi<model>"),
        ({"chat_template": "{{ strftime_now('%Y') }}"}, time.strftime("%Y")),
        ({"chat_template": "{% for c in 'ab' %}{{ c }}{% break %}{% endfor %}"}, "a"),
        ({"chat_template": "{% generation %}a{% endgeneration %}"}, "a"),
        (
            {"chat_template": "{{ {'b': '<', 'a': 1} | tojson(separators=',:') }}"},
            '{"b":"<","a":1}',
        ),
    ],
)
def test_template_in_the_settings(folder, settings, expected):
    write_json(folder / "tokenizer_config.json", settings)
    assert prompt_of(folder) == expected


def test_template_in_its_own_file_goes_first(folder):
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}{{ eos_token }}")
    assert prompt_of(folder) == "Hi</s>"


def test_the_default_of_several_template_files_is_used(folder):
    (folder / "additional_chat_templates").mkdir()
    for name in ("default", "tool_use"):
        (folder / "additional_chat_templates" / f"{name}.jinja").write_text(name)
    assert prompt_of(folder) == "default"


def test_special_tokens_may_have_their_own_file(folder):
    write_json(folder / "tokenizer_config.json", {"chat_template": TEMPLATE})
    write_json(folder / "special_tokens_map.json", {"bos_token": "<s>"})
    assert prompt_of(folder) == "<s><user>Hi<model>"


def test_template_is_compiled_once(folder, monkeypatch):
    (folder / "chat_template.jinja").write_text(f"{{# {folder} #}}{TEMPLATE}")
    compiled, compile_source = [], jinja2.Environment.compile
    monkeypatch.setattr(
        jinja2.Environment, "compile", lambda *given: compiled.append(1) or compile_source(*given)
    )
    chat = folder_chat(folder)
    assert chat.tokenize("a") != chat.tokenize("b")
    assert len(compiled) == 1


@pytest.mark.parametrize(
    ("template", "asked", "expected"),
    [
        ("<user>{{ messages[0].content }}", {"add_bos_token": True}, "<s><user>Hi"),
        ("<user>{{ messages[0].content }}", {"add_bos_token": False}, "<user>Hi"),
        ("<user>{{ messages[0].content }}", {"pre": "llama-bpe"}, "<s><user>Hi"),
        (TEMPLATE, {"add_bos_token": True}, "<s><user>Hi<model>"),
        (TEMPLATE, {"add_bos_token": False}, "<s><user>Hi<model>"),
        ("{% generation %}{{ '<' | tojson }}{% endgeneration %}{{ eos_token }}", {}, '"<"</s>'),
        (None, {"add_bos_token": True, "add_eos_token": True}, "<s>Hi</s>"),
    ],
)
def test_gguf_file_gets_the_first_token_that_it_asks_for_once(folder, template, asked, expected):
    write_gguf(folder, path := folder / "tiny.gguf")
    values = {f"tokenizer.ggml.{key}": value for key, value in asked.items()}
    rewrite(path, values | {"tokenizer.chat_template": template})
    assert "".join(TOKENS[token] for token in GgufFile(path).chat().tokenize("Hi")) == expected


def test_character_that_spans_tokens_is_printed_whole(generate_folder, capfd):
    chat, text = folder_chat(generate_folder), " 東京 🙂 \N{REPLACEMENT CHARACTER}"
    output = Output(chat, ["Hi"], [[1]])
    for token in chat.tokenizer.encode(text).ids:
        output.take({"token": token})
    output.take({"stopped": "end"})
    assert capfd.readouterr().out == text + "\n"


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("chat_template.jinja", b"{% if %}", "chat_template: Expected an expression"),
        ("chat_template.jinja", b"{{ raise_exception('No.') }}", "chat_template: No."),
        ("chat_template.jinja", b"{{ 1 + 'a' }}", "chat_template: unsupported operand"),
        ("chat_template.jinja", b"\xff", "its chat template: 'utf-8' codec can't decode"),
        ("tokenizer_config.json", b'{"chat_template": {"a": "b"}}', "no default specified"),
        ("tokenizer_config.json", b"{", "tokenizer_config.json: Expecting property name"),
        ("tokenizer.json", b"{}", "the tokenizer or its chat template: "),
        ("config.json", b"[" * 10**5, "config.json: maximum recursion depth"),
        (
            "generation_config.json",
            b'{"eos_token_id": "2"}',
            "generation_config.json: eos_token_id is '2'",
        ),
        ("generation_config.json", b"[]", "generation_config.json: the file is not a JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused(refusal, folder, file, text, cause):
    (folder / file).write_bytes(text)
    (message,) = refusal(folder).splitlines()
    assert message.startswith(f"generate: {folder}")
    assert cause in message


def test_merge_that_makes_no_token_is_refused(refusal, folder):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace("H i", "<model> <model>"))
    assert "the tokenizer or its chat template: " in refusal(folder)


def test_template_whose_link_is_broken_is_not_dropped(refusal, folder):
    (folder / "chat_template.jinja").symlink_to("nothing")
    assert "lacks chat_template.jinja" in refusal(folder)


@pytest.mark.parametrize("as_list", [False, True])
def test_generation_config_ends_the_answer(generate_program, folder, capfd, as_list):
    request = {"prompt": folder_chat(folder).tokenize("Hi"), "max_tokens": 3}
    *_, third, _ = generation.replies(generate_program, folder, request)
    ends = [1, third["token"]] if as_list else third["token"]
    write_json(folder / "generation_config.json", {"eos_token_id": ends})
    cli.main(generate_program, ["Hi", "--model", str(folder)])
    err = capfd.readouterr().err
    assert "decode: 2 tokens" in err
    assert "stopped" not in err


def test_qwen3_5_also_ends_at_the_end_token_of_its_tokenizer(tmp_path):
    folder = write_folder(tmp_path, "qwen3_5", eos_token_id=7)
    assert folder_chat(folder).end_tokens == [7, TOKENS.index("</s>")]


@pytest.mark.parametrize("name", ["nothing", "models/nothing.gguf", "./a/b", "/a/b", "a/b:c.bin"])
def test_missing_path_is_not_taken_for_a_hub_name(refusal, name):
    assert f"{name} is not a folder, a file" in refusal(name)


def test_missing_files_are_named(refusal, tmp_path):
    write_json(tmp_path / "config.json", {})
    assert "lacks tokenizer.json, tokenizer_config.json, model.safetensors" in refusal(tmp_path)
