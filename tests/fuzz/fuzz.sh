#!/usr/bin/env bash
# Usage: fuzz.sh [--seconds N] [--build FOLDER] [TARGET...]
# Builds the fuzzers in FOLDER/fuzz, and runs the named targets, or all. With --seconds each gets
# that much CPU time, and goes on from its last corpus. Without, each makes a short, seeded run.
# FOLDER, by default build/, must hold libkdispatch_compiled.a.
set -euo pipefail
shopt -s extglob

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
seconds=
while [[ ${1:-} == --* ]]; do
  case $1 in
    --seconds) seconds=${2:?it needs a number} ;;
    --build) build=$(realpath "${2:?it needs a folder}") ;;
    *) sed -n '2s/^# //p' "${BASH_SOURCE[0]}" >&2 && exit 2 ;;
  esac
  shift 2
done
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"
out=$build/fuzz
cd "$root"

# Each target's program, and the length of its seeded run.
declare -A program_of=([saved_weights]=weights [gguf_blocks]=weights [tuning_file]=tuning
  [shape_list]=tuning [safetensors]=examples [model_config]=examples [gguf_index]=examples
  [gguf_file]=python)
declare -A runs_of=([saved_weights]=4000 [gguf_blocks]=3000 [tuning_file]=1000 [shape_list]=1500
  [safetensors]=3000 [model_config]=500 [gguf_index]=500 [gguf_file]=1000)

# A program's sources instantiate the same templates, so they are compiled as one. Only they are
# instrumented, with matmul's planner and driver. The kernels come from the library, and guard pages
# watch those.
sources_of() {
  case $1 in
    weights) echo tests/fuzz/{saved_weights,gguf_blocks}.cpp cmake/compiled/matmul_driver.cpp ;;
    tuning) echo tests/fuzz/{tuning_file,shape_list}.cpp ;;
    examples) echo tests/fuzz/{safetensors,model_config,gguf_index}.cpp ;;
  esac
}

compile=(clang++ -std=c++20 -O0 -gline-tables-only -Wall -Wextra -Werror -I. -Iinclude -Itests
  -Iexamples -Ibench/tune -DKDISPATCH_SEPARATE_COMPILATION "-DFUZZ_TESTS=\"$root/tests\"")
sanitize=('-fsanitize=address,undefined,fuzzer' -fno-sanitize-recover=all)

build_program() {
  if [[ $1 == python ]]; then
    need_python_packages "$root/tests/fuzz/requirements.txt"
    return
  fi
  local source sources objects=()
  read -ra sources <<<"$(sources_of "$1")"
  printf '#include "%s"\n' "${sources[@]}" >"$out/$1.cpp"
  sources=("$out/$1.cpp")
  [[ $1 != tuning ]] || sources+=(bench/tune/!(main|header).cpp)
  for source in "${sources[@]}"; do
    objects+=("$out/$(basename "$source").o")
    "${compile[@]}" "${sanitize[@]}" -c "$source" -o "${objects[-1]}"
  done
  "${compile[@]}" "${sanitize[@]}" "${objects[@]}" "$out/target.o" \
    "$build/libkdispatch_compiled.a" -lhwy -ltbb -lopenblas -o "$out/$1"
}

run_target() {
  local name=$1 folder=$out/runs/$1 command=("$out/${program_of[$1]}" "--target=$1") limit=hard
  [[ ${program_of[$name]} != python ]] || command=("$python" -m "tests.fuzz.$name")
  if [[ -n $seconds ]]; then
    limit=$seconds
  else
    folder=$out/seeded/$name
    rm -rf "$folder"
    # Compared numbers hold addresses, which differ from run to run.
    command+=(-seed=1 "-runs=${runs_of[$name]}" -use_cmp=0 -reload=0)
  fi
  mkdir -p "$folder"
  # No input of 16 KiB justifies a buffer of 32 MiB.
  command+=("--folder=$folder" -max_len=16384 -malloc_limit_mb=32 -timeout=120 -print_funcs=0
    -print_final_stats=1 "-artifact_prefix=$folder/" "$folder/corpus")
  local TIMEFORMAT='%1U s user, %1S s system'
  if ! { time (ulimit -S -t "$limit" && "${command[@]}"); } >"$folder/log" 2>&1; then
    tail -n 60 "$folder/log" >&2
    fail "$name has a finding; its input and the log are in $folder"
  fi
  echo "$name: $(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log") runs," \
    "$(tail -n 1 "$folder/log")"
}

(($# > 0)) || mapfile -t all < <(printf '%s\n' "${!program_of[@]}" | sort)
names=("$@" "${all[@]}")
for name in "${names[@]}"; do
  [[ -n ${program_of[$name]:-} ]] || fail "no target is called '$name'; try: ${!program_of[*]}"
done
[[ $seconds =~ ^([1-9][0-9]*)?$ ]] || fail "--seconds is '$seconds', expected a positive number"
[[ -f $build/libkdispatch_compiled.a ]] || fail "$build lacks the library; ./run test builds it"
need_packages clang libclang-rt-dev llvm python3-venv

export OPENBLAS_NUM_THREADS=1 KDISPATCH_NUM_THREADS=1 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
export UBSAN_OPTIONS=print_stacktrace=1
mkdir -p "$out"
"${compile[@]}" -c tests/fuzz/target.cpp -o "$out/target.o"
declare -A built=()
for name in "${names[@]}"; do
  program=${program_of[$name]}
  [[ -n ${built[$program]:-} ]] || build_program "$program"
  built[$program]=yes
  run_target "$name"
done
