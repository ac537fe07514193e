#!/usr/bin/env bash
# Times the compiler on a file that calls f32 matmul, and on the planner alone: the least processor
# time of three runs at -O2. CXX picks the compiler, and any arguments are passed to it.
set -euo pipefail

include=$(cd "$(dirname "$0")/../include" && pwd)
flags=("$@")

matmul='#include <kdispatch/kdispatch.hpp>
namespace kd = kdispatch;
void multiply(const float* a, const float* b, float* c, long n) {
  kd::matmul(kd::view(a, {n, n}), kd::view(b, {n, n}), kd::view(c, {n, n}));
}'
planner='#include <kdispatch/plan/plan.hpp>
namespace kd = kdispatch;
static_assert(kd::plan({}, kd::MatmulProblem{.m = 99, .n = 999, .k = 99}, {}).path == kd::Path::Tiled);'

# Usage: measure LABEL SOURCE [FLAG...]
measure() {
  local times=() TIMEFORMAT='%U %S'
  for _ in 1 2 3; do
    times+=("$({ time "${CXX:-g++}" -std=c++20 -O2 -I"$include" "${flags[@]}" "${@:3}" \
      -x c++ -c -o /dev/null - <<<"$2" 2>&3; } 2>&1)")
  done 3>&2
  printf '%s\n' "${times[@]}" | awk -v label="$1" '
    NR == 1 || $1 + $2 < least { least = $1 + $2 }
    END { printf "%-30s %5.1f s\n", label, least }'
}

export LC_ALL=C
measure "matmul, header-only" "$matmul"
measure "matmul, kdispatch::compiled" "$matmul" -DKDISPATCH_SEPARATE_COMPILATION
measure "the planner alone" "$planner"
