"""ResNet-18 on kdispatch, against what timm computes (see make_resnet18_reference.py)."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from pictures import SIZES, picture

from examples.classify import cli
from examples.support.command import using_precision
from examples.support.model_files import ModelError, download

REFERENCE = json.loads(Path(__file__).with_name("resnet18_reference.json").read_text())


@pytest.fixture
def program(request):
    return request.config.getoption("--build-dir") / "examples" / "kdispatch_classify"


@pytest.fixture(scope="session")
def folder():
    return download(cli.REPOSITORY, cli.FILES)


@pytest.mark.parametrize("name", SIZES)
def test_logits_match(program, folder, tmp_path, name):
    picture(name).save(tmp_path / "photo.png")
    logits = cli.logits_of(program, folder, cli.preprocess(tmp_path / "photo.png"))
    np.testing.assert_allclose(logits, REFERENCE[name], rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", SIZES)
def test_8_bits_keep_the_best_label(program, folder, tmp_path, name):
    picture(name).save(tmp_path / "photo.png")
    logits = cli.logits_of(program, folder, cli.preprocess(tmp_path / "photo.png"), "int8")
    assert np.argmax(logits) == np.argmax(REFERENCE[name])
    assert 1e-3 < np.abs(logits - REFERENCE[name]).max() < 1


@pytest.mark.parametrize("name", SIZES)
def test_fast_keeps_the_five_likeliest_labels(program, folder, tmp_path, fast_differs, name):
    picture(name).save(tmp_path / "photo.png")
    pixels = cli.preprocess(tmp_path / "photo.png")
    with using_precision("full"):
        full = cli.logits_of(program, folder, pixels)
    with using_precision("fast"):
        fast = cli.logits_of(program, folder, pixels)
    assert list(np.argsort(-fast)[:5]) == list(np.argsort(-full)[:5])
    np.testing.assert_allclose(fast, full, rtol=0, atol=0.03)
    assert (fast != full).any() or not fast_differs


def test_command_prints_the_five_likeliest_labels(program, folder, tmp_path, capfd):
    picture("wide").save(tmp_path / "photo.png")
    cli.main(program, [str(tmp_path / "photo.png"), "--model", str(folder)])
    labels = cli.labels_of(folder, 1000)
    assert labels[1].startswith("goldfish")
    found = [line.split("%  ")[1] for line in capfd.readouterr().out.splitlines()]
    assert found == [labels[index] for index in np.argsort(REFERENCE["wide"])[:-6:-1]]


def test_labels_that_cannot_be_downloaded_are_an_error(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=f"cannot download {cli.LABELS_REPOSITORY}"):
        cli.labels_of(folder, 1000)


@pytest.mark.parametrize("name", ["missing.jpg", "\udcff.jpg", __file__])
def test_command_names_a_bad_photo(program, name):
    with pytest.raises(SystemExit, match=Path(name).name):
        cli.main(program, [name])
