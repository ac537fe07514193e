"""Installs the peers and builds the contestants, all under the build directory."""

import platform
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from .contestants import LLAMA, PEERS, Contestant

# Several prefixes, as PyTorch brings another BLAS and another OpenMP runtime.
CONDA_PREFIXES = {
    "libraries": ("openblas>=0.3.34=pthreads*", "onednn>=3.13=omp*", "eigen>=5", "libxsmm>=2"),
    "mkl": ("mkl>=2025", "mkl-include>=2025"),
    "frameworks": ("libtorch>=2.10=cpu*", "onnxruntime-cpp>=1.24=*cpu"),
}
# conda-forge's llama.cpp has only SSE3 kernels. pip builds this package's for the CPU. The version
# is fixed because llama.cpp's interface is not.
LLAMA_PACKAGE = "llama-cpp-python==0.3.38"
LLAMA_OPTIONS = "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DCMAKE_INSTALL_LIBDIR=lib"
QUANTIZER_PACKAGE = "llama.cpp=*=cpu*"
LIBXSMM_GLIBC = (2, 38)  # conda-forge's build needs this, and does not say so
PEERS_SOURCE = Path(__file__).resolve().parent.parent / "peers"


class SetupError(Exception):
    """Something is missing, and the message says what to do about it."""


def run_quietly(*command: str | Path) -> None:
    """Runs quietly, and shows the output only on failure."""
    words = [str(word) for word in command]
    if shutil.which(words[0]) is None:
        raise SetupError(f"{words[0]} was not found")
    done = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if done.returncode != 0:
        raise SetupError(f"this command failed: {' '.join(words)}\n{done.stdout}")


def _install_conda_prefix(prefix: Path, packages: tuple[str, ...]) -> None:
    receipt = prefix / "requested.txt"
    wanted = "\n".join(packages)
    if receipt.exists() and receipt.read_text() == wanted:
        return
    if shutil.which("micromamba") is None:
        raise SetupError(
            "--peers and gguf-models install from conda-forge with micromamba, which is not on the "
            "PATH. Install micromamba, or leave them out to compare with the system's OpenBLAS."
        )
    print(f"installing {', '.join(packages)}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    run_quietly("micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages)
    receipt.write_text(wanted)


def _install_onnxruntime(wheels: Path) -> None:
    """Only the wheel's shared library is used, so it needs no environment of its own."""
    link = wheels / "onnxruntime/capi/libonnxruntime.so.1"
    if link.exists():
        return
    print("installing onnxruntime", file=sys.stderr)
    options = ("--no-deps", "--upgrade", "--target", wheels)
    run_quietly(sys.executable, "-m", "pip", "install", *options, "onnxruntime>=1.24")
    link.symlink_to(max(link.parent.glob(link.name + ".*")).name)


def _install_llama(prefix: Path) -> None:
    """Only the package's libraries and headers are used."""
    receipt = prefix / "requested.txt"
    wanted = f"{LLAMA_PACKAGE} {LLAMA_OPTIONS}"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"installing {LLAMA_PACKAGE}, which takes some minutes", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    pip = ("env", f"CMAKE_ARGS={LLAMA_OPTIONS}", sys.executable, "-m", "pip", "install")
    options = ("--no-deps", "--no-cache-dir", "--no-binary", "llama-cpp-python", "--target", prefix)
    run_quietly(*pip, *options, LLAMA_PACKAGE)
    receipt.write_text(wanted)


def python_with(environment: Path, *requirements: Path, build_options: str = "") -> Path:
    """An interpreter that has the packages of the first file, which includes the others."""
    python = environment / "bin/python"
    wanted = "".join(path.read_text() for path in requirements)
    receipt = environment / "requested.txt"
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"installing {requirements[0].relative_to(PEERS_SOURCE.parent)}", file=sys.stderr)
        run_quietly(sys.executable, "-m", "venv", environment)
        pip = ("env", f"CMAKE_ARGS={build_options}", python, "-m", "pip", "install")
        # A cached build may be for another CPU.
        run_quietly(*pip, "--no-cache-dir", "--requirement", requirements[0])
        receipt.write_text(wanted)
    return python


def _glibc_is_too_old() -> bool:
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split("."))) < LIBXSMM_GLIBC


def install_peers(build_dir: Path, names: Collection[str], ik_llama: Path | None) -> None:
    """`ik_llama` is the user's own build of that peer, which is in no registry."""
    root = (build_dir / "peers").resolve()
    for name, packages in CONDA_PREFIXES.items():
        _install_conda_prefix(root / name, packages)
    if _glibc_is_too_old():
        _install_conda_prefix(root / "glibc", ("sysroot_linux-64=2.39",))
    _install_onnxruntime(root / "wheels")
    if LLAMA in names:
        _install_llama(root / "llama.cpp")
    if any(peer.name in names and "whisper" in peer.programs for peer in PEERS):
        python_with(root / "speech", PEERS_SOURCE / "speech.txt", build_options="-DGGML_NATIVE=ON")
    options = (f"-DPEERS={root}", f"-DIK_LLAMA={ik_llama.resolve() if ik_llama else ''}")
    run_quietly("cmake", "-S", PEERS_SOURCE, "-B", root / "build", *options)


def install_quantizer(build_dir: Path) -> Path:
    """Returns the path of llama-quantize."""
    prefix = (build_dir / "peers/quantizer").resolve()
    _install_conda_prefix(prefix, (QUANTIZER_PACKAGE,))
    return prefix / "bin/llama-quantize"


def _project_dir(build_dir: Path, contestant: Contestant) -> Path:
    return build_dir / "peers/build" if contestant.needs_peers else build_dir


def program(build_dir: Path, contestant: Contestant, family: str, avx2: bool) -> Path:
    return _project_dir(build_dir, contestant) / "bench" / contestant.target(family, avx2)


def build(build_dir: Path, entries: Iterable[tuple[Contestant, str]], avx2: bool) -> None:
    """Brings up to date the programs of these contestants and families, and no others."""
    targets = {(_project_dir(build_dir, who), who.target(family, avx2)) for who, family in entries}
    for project, target in sorted(targets):
        if not (project / "CMakeCache.txt").exists():
            raise SetupError(f"{project} is not a CMake build directory; use ./run bench")
        print(f"building {target}", file=sys.stderr)
        run_quietly("cmake", "--build", project, "--target", target)
