"""Shell scripts that stand in for contestants, and log what they are asked."""

import re

from bench.driver import suites

SCRIPT = """#!/bin/sh
say() { echo "{\\"method\\": \\"$1\\", \\"$2\\": $3}"; }
while read -r request; do
  echo "$request" >> "$0.log"
  case $request in %s esac
  echo '{"done": true}'
done
"""


def select(names, pattern=""):
    return suites.select(names, re.compile(pattern), 1 << 20)


def write_programs(folder, programs):
    for name, answers in programs.items():
        program = folder / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(SCRIPT % answers)
        program.chmod(0o755)
