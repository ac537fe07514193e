# shellcheck shell=bash disable=SC2034,SC2154
# Installs, configures and builds, for ./run and .ci/run. They set `root` and `build` first.
# All that is printed here goes to stderr, which leaves stdout to the program that is run.

base_packages=(g++ cmake ninja-build libhwy-dev libtbb-dev libopenblas-dev nlohmann-json3-dev)
test_packages=(libgtest-dev libgmock-dev libeigen3-dev pkg-config python3-venv espeak-ng)
neighbour_packages=(qtbase5-dev libx11-dev libgsl-dev libncurses-dev libopenblas64-dev libblis-dev
  libblis64-dev)
bench_packages=(libbenchmark-dev python3-venv espeak-ng)

python=$build/venv/bin/python
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}
needed_packages=()

say() {
  echo "run: $*" >&2
}

fail() {
  say "$*"
  exit 1
}

fail_naming_packages() {
  fail "$1. This command needs what Debian calls: ${needed_packages[*]}." \
    "docs/building.md has their versions, and their names elsewhere."
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || return
    apt=(sudo "${apt[@]}")
  fi
  # One unreachable source fails the update, and need not fail the install.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "$@"
}

# Installs the base packages and the named ones, where that is possible. Where it is not, they may
# be there under other names or in CMAKE_PREFIX_PATH, so the later steps decide.
need_packages() {
  needed_packages=("${base_packages[@]}" "$@")
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    return 0
  fi
  local package missing=()
  for package in "${needed_packages[@]}"; do
    if [[ $(dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null) != *"ok installed"* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing missing packages with apt-get: ${missing[*]}"
  apt_install "${missing[@]}" >&2 || say "could not install ${missing[*]}; trying without"
}

# Installs a requirements file into build/venv, with any further options of pip. pip stays offline
# if there is nothing to install.
need_python_packages() {
  if ! "$python" -c 'import pip' 2>/dev/null; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail_naming_packages "python3 must be 3.11 or later"
    say "making a Python environment in $build/venv"
    python3 -m venv --clear "$build/venv" >&2 || fail_naming_packages "could not make it"
  fi
  local pip=("$python" -m pip install --quiet --disable-pip-version-check -r "$@")
  if ! "${pip[@]}" --no-index >/dev/null 2>&1; then
    say "installing ${1#"$root"/} into $build/venv"
    "${pip[@]}" >&2 || fail "pip could not install $1"
  fi
}

# Takes a prefix, and installs the named packages of conda-forge there, unless it is filled already.
need_conda_packages() {
  [[ ! -d $1/conda-meta ]] || return 0
  command -v micromamba >/dev/null ||
    fail "micromamba was not found. It is needed to install from conda-forge: ${*:2}"
  say "installing into $1: ${*:2}"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Configures build/ with the given options, and shows CMake's output only if that fails.
configure() {
  command -v cmake >/dev/null || fail_naming_packages "cmake was not found"
  if command -v ninja >/dev/null; then
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
  fi
  local output
  if ! output=$(cmake -S "$root" -B "$build" -DCMAKE_BUILD_TYPE=Release "$@" 2>&1); then
    echo "$output" >&2
    fail_naming_packages "CMake could not configure $build"
  fi
}

# Installs what the plug-in for ONNX Runtime needs, and adds it to build/. Only conda-forge has the
# headers of ONNX Runtime.
configure_onnx_plugin() {
  need_python_packages "$root/examples/onnx/requirements.txt"
  need_conda_packages "$build/onnxruntime" --no-deps 'onnxruntime-cpp=1.24.*=*cpu'
  configure -DKDISPATCH_BUILD_ONNXRUNTIME=ON \
    "-DKDISPATCH_ONNXRUNTIME_INCLUDE_DIR=$build/onnxruntime/include/onnxruntime/core/session"
}

build_targets() {
  cmake --build "$build" --parallel "$jobs" --target "$@" >&2 || fail "the build failed"
}
