"""What the driver asks and reports about Precision::Fast, with scripts for contestants."""

import re
from collections import Counter

import pytest
from scripted import select, write_programs

from bench.driver import report, suites
from bench.driver.contestants import BY_NAME, FAST, ONEDNN, ONEDNN_FPMATH, OURS
from bench.driver.fast import GOALS
from bench.driver.machine import Machine
from bench.driver.results import Results
from bench.driver.runner import Runner, environment

# Fast and oneDNN with fpmath_mode beat the peak in prefill. In the bandwidth case, Fast would beat
# the limit if all the bytes of f32 were counted.
PROGRAMS = {
    "bench/bench_limits": "*bandwidth*) say read rate 10e9 ;; *) say fma rate 50e9 ;;",
    "bench/bench_matmul": """
        *bandwidth*fast=1*) say '' weight_bytes 36e6; say ours seconds 0.004 ;;
        *fast=1*) say ours error 2e-4; say ours seconds 0.002 ;;
        *) say ours error 3e-7; say ours seconds 0.008 ;;""",
    "peers/build/bench/bench_onednn": """
        *prefill*rms_tolerance*) say theirs error 2e-3; say theirs seconds 0.001 ;;
        *) say theirs error 4e-7; say theirs seconds 0.012 ;;""",
}


@pytest.fixture
def results(tmp_path):
    write_programs(tmp_path, PROGRAMS)
    cases = select(["prefill", "bandwidth"], "(128x1536x384|1x4096x4096)-packed")
    results = Results(Machine("a CPU", 1, 1 << 20), avx2=False, runs=[])
    contestants = [BY_NAME[name] for name in (OURS, FAST, ONEDNN, ONEDNN_FPMATH)]
    Runner(tmp_path, 0.03, results).run(cases, contestants, [1], rounds=1)
    (tmp_path / "saved.json").write_text(results.to_json())
    return Results.load(tmp_path / "saved.json")


def test_fast_stands_beside_full_and_neither_rounding_contestant_is_a_peer(results):
    at = "128x1536x384-packed"
    assert set(report.markdown(results).splitlines()) >= {
        f"| prefill | 1 | 1.50 | 1.50 | {at} | - |",
        f"| prefill | 1 | 1 | 6.00 | 6.00 | {at} | 4.00 | 4.00 | {at} | 0.50 |",
        f"| packed prefill and cubes | 1 | 1 | 6.00 | 6.00 | {at} | 4.00 | 4.00 | {at} | 0.50 |",
        "| prefill | 3.0e-07 | 2.0e-04 | 4.0e-07 | 2.0e-03 |",
    }


def test_limits_count_what_each_contestant_does(results):
    text = report.text(results)
    assert "WARNING" not in text
    (line,) = (line for line in text.splitlines() if line.startswith("1x4096x4096-packed"))
    assert re.findall(r" (\d+%)", line) == ["90%", "84%", "56%"]  # Fast, Full and the peer


@pytest.mark.usefixtures("results")
def test_fast_gets_a_tolerance_and_twice_the_copies_of_packed_weights(tmp_path):
    log = (tmp_path / "bench/bench_matmul.log").read_text().splitlines()
    asked = [re.findall(r"(?:copies|rms_tolerance)=\S+", line) for line in log]
    assert asked[2:] == [["copies=1"], ["copies=2", "rms_tolerance=0.0005"]]


def test_fast_takes_only_f32():
    taken = [case for case in select(suites.SUITES) if BY_NAME[FAST].takes(case)]
    assert not [case.name for case in taken if re.search("f64|f16|int[48]|direct", case.name)]
    assert {"perplexity-f32", "decoder-decode-256"} <= {case.label for case in taken}
    sizes = Counter(goal for goal, picks in GOALS.items() for case in taken if picks(case))
    assert [sizes[goal] for goal in GOALS] == [17, 13, 14, 6, 52, 15, 3, len(taken)]


def test_onednn_is_capped_only_on_request_and_rounds_only_as_a_contestant_of_its_own(monkeypatch):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setenv("ONEDNN_DEFAULT_FPMATH_MODE", "bf16")
    for name, mode in ((ONEDNN, "strict"), (ONEDNN_FPMATH, "any")):
        free, capped = (environment(BY_NAME[name], 1, avx2) for avx2 in (False, True))
        assert "ONEDNN_MAX_CPU_ISA" not in free
        assert capped["ONEDNN_MAX_CPU_ISA"] == "AVX2"
        assert free["ONEDNN_DEFAULT_FPMATH_MODE"] == mode
