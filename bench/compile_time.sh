#!/usr/bin/env bash
# Times the compiler on files that call matmul, attention or only the planner. Each figure is the
# least processor time of three runs at -O2. CXX picks the compiler, which gets any arguments.
set -euo pipefail

include=$(cd "$(dirname "$0")/../include" && pwd)
flags=("$@")

matmul='#include <kdispatch/kdispatch.hpp>
namespace kd = kdispatch;
void linear(kd::View<const float, 2> x, kd::View<const float, 2> w, kd::View<float, 2> y) {
  kd::matmul(x, kd::pack_weights(w), y, {.activation = kd::Activation::Gelu});
}'
attention='
void attend(kd::View<const float, 4> q, kd::View<const float, 4> k, kd::View<const float, 4> v,
            kd::View<float, 4> out) {
  kd::sdpa(q, k, v, out, {.causal = kd::Causal::BottomRight});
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
measure "matmul" "$matmul"
measure "matmul and sdpa" "$matmul$attention"
measure "both, for AVX2 alone" "$matmul$attention" -march=x86-64-v3 -DKDISPATCH_SINGLE_TARGET=1
measure "both, kdispatch::compiled" "$matmul$attention" -DKDISPATCH_SEPARATE_COMPILATION
measure "the planner alone" "$planner"
