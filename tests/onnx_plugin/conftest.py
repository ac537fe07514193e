"""These tests load the plug-in for ONNX Runtime that `./run test` builds."""

from pathlib import Path

import pytest

from examples.onnx.sessions import register

BUILD = Path(__file__).resolve().parents[2] / "build"


def pytest_addoption(parser):
    built = BUILD / "examples" / "onnx" / "libkdispatch_onnxruntime.so"
    parser.addoption("--plug-in", type=Path, default=built, help="the library to test")
    parser.addoption("--exports", type=Path, help="a folder that export_models.py has filled")
    parser.addoption("--graphs", type=int, default=40, help="random graphs for each test")


@pytest.fixture(scope="session", autouse=True)
def library(request):
    path = request.config.getoption("--plug-in").resolve()
    register(path)
    return path


@pytest.fixture
def seeds(request):
    return range(request.config.getoption("--graphs"))
