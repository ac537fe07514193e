"""What the driver asks and reports in the GGUF suites, with scripts for contestants."""

import json
import re

import pytest
from scripted import select, write_programs

from bench.driver import models, report, suites
from bench.driver.contestants import BY_NAME, LLAMA, OURS, REPRODUCIBLE
from bench.driver.machine import Machine
from bench.driver.results import Results
from bench.driver.runner import Runner

PROGRAMS = {
    "bench/bench_limits": "*) say read rate 10e9 ;;",
    "bench/bench_models": """
        *family=memory*) say '' memory "${MALLOC_MMAP_MAX_:-1.08}" ;;
        *divergence=1*) say '' divergence 0.002 ;;
        *family=perplexity*) say '' perplexity 10.02 ;;
        *prefill*) say feed seconds 4 ;;
        *) say feed seconds 0.05 ;;""",
    "peers/build/bench/bench_llama_cpp": """
        *divergence=1*) say '' divergence 0.03 ;;
        *family=perplexity*) say '' perplexity 10 ;;
        *method=quick*) say quick seconds 8 ;;
        *prefill*) say slow seconds 12; say quick seconds 10 ;;
        *) say slow seconds 0.1 ;;""",
}


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.delenv("MALLOC_MMAP_MAX_", raising=False)
    monkeypatch.setattr(models, "python_with", lambda *_: "true")  # the files are made below
    write_programs(tmp_path, PROGRAMS)
    folder = tmp_path / "models/granite-1b"
    folder.mkdir(parents=True)
    (folder / "bytes.json").write_text(json.dumps({"weights": 336_000_000, "cached_token": 10**6}))

    cases = models.prepare(tmp_path, select(["gguf-models"], "granite"), peers=True)
    results = Results(Machine("a CPU", 1, 1 << 20), avx2=False, runs=[])
    contestants = [BY_NAME[name] for name in (OURS, REPRODUCIBLE, LLAMA)]
    Runner(tmp_path, 0.03, results).run(cases, contestants, [1], rounds=2)
    return results


def test_the_default_run_leaves_llama_cpp_out():
    assert not any(map(BY_NAME[LLAMA].takes, select(suites.DEFAULT)))
    assert all(map(BY_NAME[LLAMA].takes, select(["gguf"])))


def test_each_case_of_a_mixed_suite_goes_to_the_program_of_its_family(tmp_path):
    ours = {f"bench/bench_{name}": f"*) say {name} seconds 1 ;;" for name in ("attention", "conv")}
    write_programs(tmp_path, PROGRAMS | ours)
    cases = select(["small"], "8x12x4x64|to1")
    results = Results(Machine("a CPU", 1, 1 << 20), avx2=False, runs=[])
    Runner(tmp_path, 0.03, results).run(cases, [BY_NAME[OURS]], [1], rounds=1)
    answered = [list(results.timings_of(1, case.name)[OURS].seconds) for case in cases]
    assert answered == [["attention"], ["conv"]]


def test_only_prefill_is_cut_down_to_the_fastest_method(results, tmp_path):
    log = (tmp_path / "peers/build/bench/bench_llama_cpp.log").read_text()
    asked = {
        phase: [re.findall(r"method=(\S+)", line) for line in log.splitlines() if phase in line]
        for phase in ("prefill", "decode-64")
    }
    assert asked == {"prefill": [[], ["quick"]], "decode-64": [[], []]}


def test_the_report_has_each_figure_after_saving_and_merging(results, tmp_path):
    (tmp_path / "saved.json").write_text(results.to_json())
    merged = Results(results.machine, avx2=False, runs=[])
    merged.merge(Results.load(tmp_path / "saved.json"))
    assert set(report.markdown(merged).splitlines()) >= {
        "| granite-1b-prefill-512 | 1 | 128.0 | 64.0 | 2.00 |",
        "| granite-1b-decode-64 | 1 | 20.0 (80% of bandwidth) | 10.0 (40% of bandwidth) | 2.00 |",
        "| granite-1b | 10.020 | 10.000 | +0.20% |",
        "| granite-1b | 0.0020 | 0.0300 |",
        "| granite-1b | +8.0% |",
    }


def test_a_filter_drops_the_memory_of_other_cases(results):
    results.keep({"gguf-models/granite-1b-decode-64"}, {1})
    assert "resident" not in report.text(results)
