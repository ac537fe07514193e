"""These tests run the example programs that `./run test` builds, on published models."""

import platform
from pathlib import Path

import pytest

from examples.generate import cli as generate
from examples.minilm import cli as minilm
from examples.support.model_files import download
from examples.support.sources import locate

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=ROOT / "build", help="CMake's build folder")


@pytest.fixture(scope="session")
def fast_differs():
    """Whether Precision::Fast must change a model's output. Elsewhere it may run as Full."""
    return platform.machine() in ("x86_64", "AMD64")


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
    return locate(generate.REPOSITORY)


@pytest.fixture
def refusal(generate_program, capfd):
    """Runs the generate command, which must fail with status 1, and returns what it says."""

    def run(model, *words):
        with pytest.raises(SystemExit) as stop:
            generate.main(generate_program, ["Hi", "--model", str(model), *words])
        out, err = capfd.readouterr()
        assert not out
        if isinstance(stop.value.code, str):  # Python prints it, and exits with 1.
            return stop.value.code
        assert stop.value.code == 1
        return err

    return run
