"""A GGUF model in several files, as the gguf package's writer splits it."""

import shutil

import generation
import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from tiny_models import rewrite, write_folder
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.gguf_file import GgufFile
from examples.support.gguf_parts import part_names


@pytest.fixture
def whole(tmp_path):
    write_gguf(write_folder(tmp_path, "llama"), tmp_path / "whole.gguf", lambda _: Type.Q8_0)
    return tmp_path / "whole.gguf"


@pytest.fixture
def parts(whole):
    reader = gguf.GGUFReader(whole)
    most = -(-len(reader.tensors) // 3)
    writer = gguf.GGUFWriter(whole.with_name("model.gguf"), "llama", split_max_tensors=most)
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, np.array(tensor.data), raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return [whole.with_name(name) for name in part_names("model-00002-of-00003.gguf")]


def test_any_part_opens_the_whole_model(generate_program, whole, parts, capfd):
    def first_step(path):
        file = GgufFile(path)
        request = {"gguf": file.index(), "prompt": [5, 9], "logits_of": list(range(128))}
        step, _ = generation.replies(generate_program, file.path, request)
        cli.main(generate_program, ["Hi", "--model", str(path), "--max-tokens", "8"])
        return step, capfd.readouterr().out

    assert first_step(parts[0]) == first_step(parts[2]) == first_step(whole)


def test_a_number_beyond_the_count_names_no_part():
    assert part_names("model-00009-of-00003.gguf") == ["model-00009-of-00003.gguf"]


def test_a_missing_part_is_named(refusal, parts):
    parts[1].unlink()
    assert f"missing: {parts[1].name}" in refusal(parts[0])


def test_a_part_that_is_cut_short_is_named(refusal, parts):
    parts[2].write_bytes(parts[2].read_bytes()[:-100])
    assert f"{parts[2]}: the file is cut short" in refusal(parts[0])


def test_a_part_in_the_wrong_place_is_named(refusal, parts):
    shutil.copy(parts[1], parts[2])
    assert f"{parts[2]}: it does not match the other parts: split.no is 1" in refusal(parts[0])


@pytest.mark.parametrize(
    ("values", "tensors", "cause"),
    [
        ({"split.tensors.count": 99}, {}, "split.tensors.count is"),
        ({"split.count": 4}, {}, "one of 4 parts"),
        ({}, {"extra": (np.ones(4, np.float32), None)}, "the parts do not match: they hold"),
        ({}, {"output_norm.weight": (np.ones(64, np.float32), None)}, "also hold output_norm"),
    ],
)
def test_parts_of_different_models_are_refused(refusal, parts, values, tensors, cause):
    rewrite(parts[0], values, tensors)
    assert cause in refusal(parts[0])
