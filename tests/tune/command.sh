#!/usr/bin/env bash
# Runs the tuner as a user would. usage: command.sh KDISPATCH_TUNE COMPILER [FLAGS]
set -euo pipefail

tune=$1
compile=("${@:2}" -std=c++20 -Wall -Wextra -Werror -fsyntax-only)
kept=$(cd "$(dirname "$0")" && pwd)/version1.json
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'echo "failed at line $LINENO" >&2' ERR
cd "$folder"

# refuses WORDS ARGS: the command fails with WORDS in its message, before it tunes.
refuses() {
  if "$tune" "${@:2}" 2>message || ! grep -qF -- "$1" message || grep -q '^tuning 1' message; then
    echo "expected '$1' for ${*:2}, got: $(cat message)" >&2
    exit 1
  fi
}

printf 'K;N;M\n96;128;64\n96;128;64\n' >shapes.csv
"$tune" shapes.csv --list >list
[[ $(cat list) == 'matmul m=64 n=128 k=96 batch=1 type=f32 a=row_major b=row_major' ]]
"$tune" list --list | cmp - list
[[ ! -e tuning.json ]]

printf 'm,n,k,Gr\xf6\xdfe\n1,2,3,4\n1,2,3,4\n2,4,6,Total\n' >noted.csv
"$tune" noted.csv --list 2>message >list
[[ $(wc -l <list) == 1 ]]
grep -q "line 1: passed over an unknown column: 'Gr" message
grep -q 'line 4: passed over a total' message
iconv -f UTF-8 -t UTF-8 message >/dev/null

# The log shows that the cube itself is never run.
cat >large <<'END'
matmul m=8192 n=8192 k=8192
sdpa heads=32 queries=8192 head_dim=128
conv2d batch=8 in_channels=256 out_channels=256 image=256 filter=3 stride=1x2 padding=1
END
KDISPATCH_VERBOSE=1 "$tune" large --seconds 0.3 >report 2>message
[[ $(grep -c 'not tuned: no time' report) == 3 ]]
grep -q 'it needs about [1-9][0-9]* s' report
grep -q '3 of 3 problems were not tuned; try --seconds [1-9]' message
[[ $(grep -c 'm=8192 n=8192 k=8192' message) == 0 ]]

"$tune" shapes.csv --seconds 1e-9 >report
grep -q 'no time' report

echo 'matmul m=2 n=2 k=2' >small
"$tune" small >report
grep -q 'so small\|GFLOP/s' report

{
  printf 'matmul m=64 n=128 k=96 type=%s\n' bf16 f16 i8 q8 q4 'q4 quantize_activations=true'
  printf 'matmul m=1 n=128 k=256 type=%s\n' q4_0 iq4_nl mxfp4 'Q4_K quantize_activations=true'
  echo 'matmul m=1 n=999999 k=99999 type=bf16'
} >narrow
"$tune" narrow --seconds 5 --out narrow.json --header narrow.hpp >report
[[ $(grep -c 'not tuned: too large' report) == 1 && $(grep -c matmul narrow.json) == 10 ]]
[[ $(grep -c quantize_activations narrow.json) == 2 ]]
cat >narrow.cpp <<'EOF'
#include "narrow.hpp"
namespace kd = kdispatch;
static_assert(tuned::table.find(kd::MatmulProblem{.m = 1, .n = 128, .k = 256,
    .type = kd::ElementType::Q4_K, .b = kd::Layout::Packed, .quantize_activations = true}) != nullptr);
EOF
"${compile[@]}" narrow.cpp
echo 'matmul m=128 n=128 k=128' >fast
KDISPATCH_PRECISION=fast "$tune" fast --seconds 0.2 --out fast.json --header fast.hpp >report
printf '#include "fast.hpp"\nstatic_assert(tuned::config.precision == kdispatch::Precision::Fast);\n' >fast.cpp
"${compile[@]}" fast.cpp
printf 'm,n,k,type\n1,64,256,q4_k\n1,64,96,q4_k\n' >partial.csv
refuses 'line 3: tune: k is 96, expected whole blocks of q4_k, a multiple of 256' partial.csv

"$tune" --calibrate --seconds 0.05 >report
grep -q 'calibrated neon_seq_threshold=' report
grep -q par_grain tuning.json

# The kept file's entries, under this machine's name, are merged with a new one. One is now bf16.
{ sed '/"kernel"/,$d' tuning.json && sed -n '/"kernel"/,$p' "$kept" | sed s/f64/bf16/; } >merged.json
"$tune" shapes.csv --seconds=2 --out merged.json --header tuned.hpp >report
grep -q 'tuned .* GFLOP/s' report
cat >use.cpp <<'EOF'
#include "tuned.hpp"
#include <kdispatch/ops/dispatcher.hpp>
namespace kd = kdispatch;
static_assert(tuned::table.entries().size() == 4);
static_assert(tuned::table.find(kd::MatmulProblem{64, 128, 96}) != nullptr);
static_assert(tuned::table.entries()[0].choice.tile == kd::TileConfig{1, 2, 3, 4, 5, 6, 7});
static_assert(std::get<2>(tuned::table.entries()[2].problem).padding == kd::Padding{1, 2, 3, 4});
static_assert(std::get<0>(tuned::table.entries()[0].problem).type == kd::ElementType::BF16);
static_assert(tuned::config.kernel == kd::KernelConfig{24, 1024, 16384, 8});
auto plan() { return kd::Dispatcher<tuned::config, &tuned::table>{}.plan(kd::MatmulProblem{}); }
EOF
"${compile[@]}" use.cpp

cp "$kept" other.json
refuses 'another machine' shapes.csv --out other.json
cmp "$kept" other.json
refuses 'damaged' shapes.csv --out shapes.csv
refuses 'did not write it' shapes.csv --header use.cpp
refuses 'same file' shapes.csv --out same --header ./same
refuses 'cannot write' shapes.csv --header no/folder.hpp
refuses 'cannot read' none.csv
refuses 'positive number' shapes.csv --seconds 0
refuses 'needs a value' shapes.csv --out
refuses 'unknown option' shapes.csv --fast
refuses 'SHAPES is needed' --list
refuses 'positive number' shapes.csv --seconds $'\xff'
[[ $(iconv -f UTF-8 -t UTF-8 message | wc -l) == 1 ]]
truncate -s 257M huge.csv
refuses 'limit of 256 MiB' huge.csv
