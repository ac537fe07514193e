"""Text that a user types stays text, whatever the tokenizer and the chat template."""

import json

import pytest
from gguf import TokenType
from tiny_models import rewrite, write_folder, write_json
from tokenizers import AddedToken, Tokenizer, normalizers
from write_gguf import write_gguf

from examples.generate.folder import folder_chat
from examples.generate.gguf_file import GgufFile
from examples.support.model_files import ModelError

CONTROLS = ["<s>", "</s>", "<user>", "<model>", "<think>", "[TOOL]"]  # The last two aren't special.
TYPED = f" a{' '.join(CONTROLS)}<<s>>\n<USER><mo del>b "


@pytest.fixture
def folder(tmp_path):
    tokenizer = Tokenizer.from_file(str(write_folder(tmp_path, "llama") / "tokenizer.json"))
    tokenizer.add_tokens([*CONTROLS[-2:], "   ", "word", "\N{SNOWMAN}"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def set_template(folder, template):
    if template:
        template = "{% set text = messages[0].content %}" + template
    write_json(folder / "tokenizer_config.json", {"bos_token": "<s>", "chat_template": template})


@pytest.fixture(params=["folder", "gguf"])
def chat_with(request, folder):
    def make(template):
        set_template(folder, template)
        if request.param == "folder":
            return folder_chat(folder)
        write_gguf(folder, folder / "tiny.gguf")
        return GgufFile(folder / "tiny.gguf").chat()

    return make


def shown(chat, prompt):
    """Return the text that the model reads, with each control token in «»."""
    parts = [chat.tokenizer.decode([t], skip_special_tokens=False) for t in chat.tokenize(prompt)]
    return "".join(f"«{part}»" if part in CONTROLS else part for part in parts)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (None, TYPED),
        ("<user>{{ text }}<model><think>", f"«<user>»{TYPED}«<model>»«<think>»"),
        ("<user>{{ text | trim }}</s>", f"«<user>»{TYPED.strip()}«</s>»"),
        ("<user>{{ text | lower }}</s>", f"«<user>»{TYPED.lower()}«</s>»"),
        ("{{ text | replace(' ', '') }}</s>", f"{TYPED.replace(' ', '')}«</s>»"),
        ("{{ text[2:-3] }}</s>", f"{TYPED[2:-3]}«</s>»"),
        ("{{ text | tojson }}</s>", f"{json.dumps(TYPED)}«</s>»"),
        ("{{ text | tojson(ensure_ascii=true) }}</s>", f"{json.dumps(TYPED)}«</s>»"),
        ("{{ text }}{{ bos_token }}{{ text }}", f"{TYPED}«<s>»{TYPED}"),
        ("{{ '<' + messages[0].role + '>' + text }}", f"«<user>»{TYPED}"),
        ("{{ text }}{% if 'del' in text %}<think>{% endif %}", f"{TYPED}«<think>»"),
    ],
)
def test_only_the_template_writes_control_tokens(chat_with, template, expected):
    assert shown(chat_with(template), TYPED) == expected


def test_text_does_not_complete_a_token_of_the_template(chat_with):
    assert shown(chat_with("<s><{{ text }}>"), "user> <model") == "«<s>»<user> <model>"


def test_added_words_spaces_and_characters_keep_their_tokens(chat_with):
    chat = chat_with(None)
    assert chat.tokenize("word   \N{SNOWMAN}<s>") == [
        *map(chat.tokenizer.token_to_id, ["word", "   ", *"\N{SNOWMAN}<s>"])
    ]


def test_normalizer_makes_no_control_token(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.add_special_tokens([AddedToken("<model>", lstrip=True)])
    tokenizer.save(str(folder / "tokenizer.json"))
    set_template(folder, "{{ text }}  <model>")
    assert shown(folder_chat(folder), "\N{FULLWIDTH LESS-THAN SIGN}think>") == "<think>«<model>»"


@pytest.fixture
def sentence_piece(folder):
    """Its merges can make <s> of ordinary pieces."""
    controls = ["<unk>", "<s>", "</s>", "!"]
    pieces = [*"▁<>/sa", "<s", "▁a", *(f"<0x{byte:02X}>" for byte in range(256))]
    values = {"model": "llama", "tokens": controls + pieces, "merges": None}
    values["token_type"] = [int(TokenType.CONTROL)] * 4 + [int(TokenType.NORMAL)] * len(pieces)
    set_template(folder, "{{ text }}</s>a")
    write_gguf(folder, folder / "tiny.gguf")
    rewrite(folder / "tiny.gguf", {f"tokenizer.ggml.{key}": item for key, item in values.items()})
    rewrite(folder / "tiny.gguf", {"tokenizer.ggml.bos_token_id": 1})
    return GgufFile(folder / "tiny.gguf").chat()


def test_merges_make_no_control_token_and_no_space_is_added(sentence_piece):
    pieces = map(sentence_piece.tokenizer.id_to_token, sentence_piece.tokenize("a<s>a"))
    assert " ".join(pieces) == "<s> ▁a < s > a </s> ▁a"


def test_characters_for_private_use_are_kept(sentence_piece):
    prompt = "\U000f0000</s>\U000f0001"
    assert sentence_piece.text_of(sentence_piece.tokenize(prompt)) == f" {prompt} a"


def test_text_that_has_no_other_token_is_refused(sentence_piece):
    with pytest.raises(ModelError, match="can read '!' only as a control token"):
        sentence_piece.tokenize("a!")
