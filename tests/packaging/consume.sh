#!/usr/bin/env bash
# Usage: consume.sh WAY BUILD_DIR SCRATCH_DIR
# Builds and runs the project in consumer/, getting kdispatch in the given way.
set -euxo pipefail

way=$1 build=$2 scratch=$3
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$here/../..
sources=("$here/consumer/main.cpp" "$here/consumer/layer.cpp" "$here/consumer/attention.cpp")

install_and_move() {
  cmake --install "$build" --prefix "$scratch/installed"
  mv "$scratch/installed" "$scratch/moved"
  if grep -rlIF -e "$scratch/installed" -e "$(cd "$checkout" && pwd)/include" "$scratch/moved"; then
    echo "the files above name the place that they came from" >&2
    exit 1
  fi
}

# Shows the compiler the dependencies that CMake was told of.
use_prefixes() {
  local prefixes prefix
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do
    [[ -n $prefix ]] || continue
    export CPATH=$prefix/include${CPATH:+:$CPATH}
    export LIBRARY_PATH=$prefix/lib${LIBRARY_PATH:+:$LIBRARY_PATH}
    export LD_RUN_PATH=$prefix/lib${LD_RUN_PATH:+:$LD_RUN_PATH}
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  done
}

# Sets `flags` to what pkg-config gives for the moved install.
ask_pkg_config() {
  use_prefixes
  local line
  line=$(PKG_CONFIG_PATH=$scratch/moved/share/pkgconfig:${PKG_CONFIG_PATH:-} \
    pkg-config --cflags --libs kdispatch)
  # shellcheck disable=SC2162 # pkg-config escapes the spaces in paths with backslashes.
  read -a flags <<<"$line"
}

build_and_run() {
  cmake --build . --target "$@"
  local program
  for program; do
    "./$program"
  done
}

# Exits as skipped unless the compiler finds the library, and sets `library` to its path.
need_library() {
  library=$("$CXX" -print-file-name="lib$1.so")
  [[ -e $library ]] || exit 77
}

# Configures the consumer where only ./root has libraries.
configure_with_libraries_in_root() {
  env -u BLA_VENDOR cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout" \
    -DCMAKE_FIND_ROOT_PATH="$scratch/root" -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY
}

# Takes a pattern and a command. The command must fail and print the pattern, on one line or several.
fails_saying() {
  if "${@:2}" >message 2>&1; then exit 1; fi
  tr -s ' \n' ' ' <message | grep -E "$1"
}

rm -rf "${scratch:?}"
mkdir -p "$scratch"
cd "$scratch"

case $way in
  moved_install | installed_compiled)
    install_and_move
    cmake -S "$here/consumer" -B . -DCMAKE_PREFIX_PATH="$scratch/moved"
    grep -F "kdispatch_DIR:PATH=$scratch/moved/" CMakeCache.txt
    if [[ $way == moved_install ]]; then
      build_and_run header_only two_libraries
    else
      build_and_run compiled
    fi
    ;;
  version)
    install_and_move
    version=$("$CXX" -std=c++20 -E -P -x c++ -I"$checkout/include" -include kdispatch/version.hpp - \
      <<<'KDISPATCH_VERSION_MAJOR KDISPATCH_VERSION_MINOR KDISPATCH_VERSION_PATCH' | xargs | tr ' ' .)
    grep -F "set(PACKAGE_VERSION \"$version\")" moved/share/cmake/kdispatch/*-version.cmake
    grep -Fx "Version: $version" moved/share/pkgconfig/kdispatch.pc
    grep -Fx "## $version" "$checkout/CHANGELOG.md"
    ;;
  unoptimised_message)
    use_prefixes
    messages() {
      "$CXX" -std=c++20 -Werror -E -I"$checkout/include" "$@" "${sources[0]}" |
        grep -F 'kdispatch: without optimisation' >messages.cpp || true
      "$CXX" -Werror -fsyntax-only messages.cpp
      wc -l <messages.cpp
    }
    [[ $(messages -O0) == 1 && $(messages -O1) == 0 ]]
    [[ $(messages -O0 -DKDISPATCH_SEPARATE_COMPILATION) == 0 ]]
    [[ $(messages -O0 -DKDISPATCH_ALLOW_UNOPTIMIZED) == 0 ]]
    ;;
  subproject_install)
    configure=(cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout"
      -DKDISPATCH_WITH_TBB=OFF -DKDISPATCH_WITH_BLAS=OFF)
    "${configure[@]}"
    cmake --install . --prefix unasked
    [[ ! -e unasked ]]
    # A library that links kdispatch can be exported only if kdispatch is installed with it.
    fails_saying 'requires target "kdispatch"' "${configure[@]}" -DEXPORT_LIBRARY=ON
    "${configure[@]}" -DEXPORT_LIBRARY=ON -DKDISPATCH_INSTALL=ON
    cmake --install . --prefix asked >installed
    grep -F kdispatch::kdispatch asked/share/cmake/consumer/consumer.cmake
    cmake -S "$here/consumer" -B downstream -DCMAKE_PREFIX_PATH="$scratch/asked"
    grep -F "kdispatch_DIR:PATH=$scratch/asked/" downstream/CMakeCache.txt
    ;;
  missing_dependencies)
    install_and_move
    for source in -DKDISPATCH_CHECKOUT="$checkout" -DCMAKE_PREFIX_PATH="$scratch/moved"; do
      configure=(cmake -S "$here/consumer" -B . -UKDISPATCH_CHECKOUT "$source")
      fails_saying 'needs Highway .* Install libhwy-dev' "${configure[@]}" \
        -DCMAKE_DISABLE_FIND_PACKAGE_{hwy=ON,TBB=OFF}
      fails_saying 'needs oneTBB .* Install libtbb-dev .*KDISPATCH_WITH_TBB=OFF' "${configure[@]}" \
        -DCMAKE_DISABLE_FIND_PACKAGE_{hwy=OFF,TBB=ON}
    done
    ;;
  accelerate_first)
    # This stand-in for CMake's FindBLAS prints each vendor that it is asked for.
    # shellcheck disable=SC2016 # CMake expands the variable.
    echo 'message("${BLA_VENDOR}")' >FindBLAS.cmake
    printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' "include(\"$checkout/cmake/cblas.cmake\")" \
      'kdispatch_find_cblas(error)' >ask.cmake
    env -u BLA_VENDOR cmake -DAPPLE=ON -DCMAKE_MODULE_PATH="$scratch" -P ask.cmake 2>asked
    [[ $(xargs <asked) == "Apple OpenBLAS "* ]]
    ;;
  undocumented_names)
    command -v doxygen >/dev/null || exit 77
    cp -R "$checkout"/{.ci,include} .
    echo 'namespace kdispatch::detail { void internal(); }' >include/kdispatch/ops/added.hpp
    python3 .ci/reference.py
    for declaration in 'void bare();' 'struct bare {};' 'using bare = int;' '#define bare 1' \
      $'/// A type.\nstruct Added { int bare; };' $'/// A type.\nenum class Added { bare };'; do
      printf 'namespace kdispatch {\n%s\n}\n' "$declaration" >include/kdispatch/ops/added.hpp
      fails_saying 'bare.* is not documented' python3 .ci/reference.py
    done
    ;;
  archive)
    cpack --config "$build/CPackConfig.cmake" -B packed
    mkdir unpacked
    tar -xf packed/kdispatch-*.tar.gz -C unpacked --strip-components=1
    cmake -S "$here/consumer" -B . -DCMAKE_PREFIX_PATH="$scratch/unpacked"
    grep -F "kdispatch_DIR:PATH=$scratch/unpacked/" CMakeCache.txt
    build_and_run header_only
    ;;
  fetch_content)
    # A repository of the files as they are now, committed or not.
    git init --quiet --initial-branch=main origin
    cp -R "$checkout"/{CMakeLists.txt,LICENSE,cmake,include} origin
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
      commit --quiet --message=kdispatch
    cmake -S "$here/consumer" -B . -DKDISPATCH_URL="file://$scratch/origin"
    build_and_run header_only
    ;;
  other_blas)
    # Debian's reference BLAS. Its folder is named because libblas.so.3 may be a link to OpenBLAS.
    libraries=/usr/lib/$("$CXX" -print-multiarch)/blas
    cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout" -DBLA_VENDOR=Generic \
      -DCMAKE_LIBRARY_PATH="$libraries"
    build_and_run header_only
    ldd header_only >loaded
    grep -F "$libraries/libblas" loaded
    if grep openblas loaded; then exit 1; fi
    ;;
  blis)
    need_library blis
    mkdir -p root/usr/lib
    ln -s "$library" root/usr/lib
    configure_with_libraries_in_root
    build_and_run header_only
    ldd header_only | grep libblis
    ;;
  mkl)
    command -v micromamba >/dev/null || exit 77
    micromamba create --yes --quiet --prefix "$scratch/root/usr" --override-channels \
      --channel conda-forge mkl-devel
    configure_with_libraries_in_root
    cmake --build . --target header_only
    ldd header_only | grep libmkl_rt
    for integers in LP64 ILP64; do
      MKL_INTERFACE_LAYER=$integers ./header_only
    done
    rm -r root
    ;;
  wide_blas)
    need_library openblas64
    BLA_VENDOR=OpenBLAS cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout" \
      -DBLA_SIZEOF_INTEGER=8
    build_and_run header_only
    ldd header_only | grep libopenblas64
    ;;
  blas_without_cblas)
    # Its C interface has other names, as that of some builds with 64-bit integers does.
    mkdir -p root/usr/lib
    "$CXX" -shared -fPIC -x c++ -o root/usr/lib/libopenblas.so - \
      <<<'extern "C" void sgemm_() {} extern "C" void cblas_sgemm64_() {}'
    if configure_with_libraries_in_root 2>message; then exit 1; fi
    grep -F "needs a BLAS with the symbol cblas_sgemm" message
    ;;
  without_exceptions)
    cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout" \
      -DCMAKE_CXX_FLAGS="-fno-exceptions -fno-rtti"
    build_and_run header_only compiled
    ;;
  subproject_without_blas)
    cmake -S "$here/consumer" -B . -DKDISPATCH_CHECKOUT="$checkout" \
      -DKDISPATCH_WITH_BLAS=OFF -DCMAKE_DISABLE_FIND_PACKAGE_BLAS=ON
    for part in TESTS BENCH EXAMPLES; do
      grep -x "KDISPATCH_BUILD_$part:BOOL=OFF" CMakeCache.txt
    done
    build_and_run header_only
    ;;
  compiler_line)
    use_prefixes
    "$CXX" -std=c++20 -I"$checkout/include" "${sources[@]}" -lhwy -ltbb -lopenblas -o program
    ./program
    ;;
  pkg_config)
    install_and_move
    ask_pkg_config
    "$CXX" -std=c++20 "${sources[@]}" "${flags[@]}" -o program
    ./program
    ;;
  installed_without_tbb)
    build=$scratch/kdispatch
    cmake -S "$checkout" -B "$build" -DKDISPATCH_WITH_TBB=OFF -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON \
      -DKDISPATCH_WITH_BLAS=OFF
    install_and_move
    cmake -S "$here/consumer" -B . -DCMAKE_PREFIX_PATH="$scratch/moved" \
      -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON
    build_and_run own_pool
    # oneTBB may well be installed, so look at the flags and at the headers that are read.
    ask_pkg_config
    "$CXX" -std=c++20 -M "$here/consumer/own_pool.cpp" "$checkout"/cmake/compiled/parallel.cpp \
      "${flags[@]}" >needed
    echo "${flags[@]}" >>needed
    ldd own_pool >>needed
    # Clang also lists tbb.h, for which libstdc++ only asks whether it exists. Our own tbb.hpp is empty.
    if sed 's|/tbb/tbb\.h||; s|/runtime/tbb\.hpp||' needed | grep -E '(/|-l|lib)tbb'; then exit 1; fi
    ;;
  *)
    echo "unknown way: $way" >&2
    exit 2
    ;;
esac
