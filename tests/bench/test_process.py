"""The benchmark driver's side of the talk with a contestant."""

import os
from contextlib import closing

import pytest

from bench.driver.process import Process

CONTESTANT = """#!/bin/sh
echo '{"version": "1.0"}'
while read -r request; do
  echo "a library's own words"
  case $request in
    case=crash) exit 3 ;;
    case=wrong) echo '{"failure": "wrong result"}' ;;
    *) echo "{\\"request\\": \\"$request\\", \\"pid\\": $$}" ;;
  esac
  echo '{"done": true}'
done
"""


@pytest.fixture
def process(tmp_path):
    program = tmp_path / "contestant"
    program.write_text(CONTESTANT)
    program.chmod(0o755)
    with closing(Process(program, tmp_path, {})) as process:
        yield process


def test_one_process_answers_each_case_and_stands_still_between_them(process):
    (first,) = process.ask({"case": "a", "m": 4}).replies
    assert os.WIFSTOPPED(os.waitpid(first["pid"], os.WUNTRACED)[1])
    (second,) = process.ask({"case": "b"}).replies
    assert first["request"] == "case=a m=4"
    assert second == {"request": "case=b", "pid": first["pid"]}
    assert process.version == "1.0"


@pytest.mark.parametrize(
    ("case", "failure"), [("crash", "ended with status 3"), ("wrong", "wrong result")]
)
def test_a_failure_costs_only_its_own_case(process, case, failure):
    assert process.ask({"case": case}).failure == failure
    answer = process.ask({"case": "next"})
    assert not answer.failure
    assert answer.replies[0]["request"] == "case=next"


def test_closing_ends_a_stopped_process(process):
    (reply,) = process.ask({"case": "a"}).replies
    process.close()
    with pytest.raises(ProcessLookupError):
        os.kill(reply["pid"], 0)


def test_a_stopped_process_is_outside_the_shells_job(process):
    (reply,) = process.ask({"case": "a"}).replies
    assert os.getpgid(reply["pid"]) != os.getpgrp()
