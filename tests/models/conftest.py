"""These tests run the example programs that `./run test` builds, on published models."""

from pathlib import Path

import pytest

from examples.generate import cli as generate
from examples.minilm import cli as minilm
from examples.support.model_files import download

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=ROOT / "build", help="CMake's build folder")


@pytest.fixture(scope="session")
def minilm_program(request):
    return request.config.getoption("--build-dir") / "examples" / "kdispatch_minilm"


@pytest.fixture(scope="session")
def minilm_folder():
    return download(minilm.REPOSITORY, minilm.FILES)


@pytest.fixture(scope="session")
def generate_program(request):
    return request.config.getoption("--build-dir") / "examples" / "kdispatch_generate"


@pytest.fixture(scope="session")
def generate_folder():
    return download(generate.REPOSITORY, generate.FILES)
