# Builds and runs the portable C++ tests on each system. .ci/run has the other checks.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux x86-64, os: ubuntu-24.04, shell: bash}
          - {name: Linux Arm, os: ubuntu-24.04-arm, shell: bash}
          - {name: macOS, os: macos-15, shell: bash, options: -DBLA_VENDOR=Apple}
          - {name: Windows GCC, os: windows-2022, shell: "msys2 {0}", msystem: UCRT64}
          - {name: Windows Clang, os: windows-2022, shell: "msys2 {0}", msystem: CLANG64}
          - name: Windows clang-cl
            os: windows-2022
            shell: bash
            options: >-
              -T ClangCL --toolchain C:/vcpkg/scripts/buildsystems/vcpkg.cmake
              -DKDISPATCH_WITH_BLAS=OFF
    defaults:
      run:
        shell: ${{ matrix.shell }}
    steps:
      - uses: actions/checkout@v4

      - name: Install with apt
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libhwy-dev libtbb-dev libopenblas-dev nlohmann-json3-dev libgtest-dev

      - name: Install with Homebrew
        if: runner.os == 'macOS'
        run: brew install highway tbb nlohmann-json googletest

      - name: Install with MSYS2
        if: matrix.msystem
        uses: msys2/setup-msys2@v2
        with:
          msystem: ${{ matrix.msystem }}
          pacboy: cc:p cmake:p ninja:p highway:p tbb:p openblas:p nlohmann-json:p gtest:p

      - name: Install with vcpkg
        if: runner.os == 'Windows' && !matrix.msystem
        run: vcpkg install --triplet x64-windows highway tbb nlohmann-json gtest

      - name: Build and test
        run: tests/toolchains/portable.sh ${{ matrix.options }}
