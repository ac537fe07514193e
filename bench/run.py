"""Times kdispatch against its peers, and writes a table, JSON, a summary and a plot."""

import argparse
import io
import math
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from driver import build, contestants, models, plot, report, sections, suites
from driver.case import Case
from driver.machine import Machine
from driver.results import Results, save_report
from driver.runner import Runner


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(item) for item in text.split(",")})


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive time")
    return float(text)


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is not a regular expression: {error}") from error


def one_of(name: str, valid: list[str]) -> str:
    if name not in valid:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(valid)}")
    return name


def suite(text: str) -> str:
    return one_of(text, [*suites.GROUPS, *suites.SUITES, *sections.NAMES])


def contestant_list(text: str) -> list[contestants.Contestant]:
    names = dict.fromkeys(one_of(name, list(contestants.BY_NAME)) for name in text.split(","))
    return [contestants.BY_NAME[name] for name in names]


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    all_suites = ", ".join([*suites.GROUPS, *suites.SUITES, *sections.NAMES])
    add("suites", nargs="*", type=suite, help=f"{all_suites} (default: {' '.join(suites.DEFAULT)})")
    add("--peers", action="store_true", help="install the peers and compare with them")
    add("--ik-llama", type=Path, metavar="DIR", help="with --peers: its CMake build folder")
    add("--filter", type=regex, default="", metavar="REGEX", help="only the cases that match")
    add("--only", type=contestant_list, metavar="A,B", help=", ".join(contestants.BY_NAME))
    add("--threads", type=counts, metavar="N,M", help="default: 1 and all")
    add("--rounds", type=count, default=3, help="default: 3")
    add("--seconds", type=seconds, default=0.03, help="for a case in a round (default: 0.03)")
    add("--avx2", action="store_true", help="cap the contestants to AVX2")
    add("--merge", type=Path, action="append", default=[], metavar="JSON", help="an earlier run")
    add("--no-run", action="store_true", help="only report what --merge names")
    add("--output", metavar="STEM", type=Path, help="default: BUILD_DIR/bench/results")
    add("--build-dir", type=Path, default=Path("build"), help="default: build")
    arguments = parser.parse_args()
    if arguments.no_run and not arguments.merge:
        parser.error("--no-run needs --merge")
    if arguments.ik_llama and not (arguments.ik_llama / "src/libllama.so").exists():
        parser.error(f"--ik-llama: {arguments.ik_llama} has no src/libllama.so")
    if arguments.ik_llama and not arguments.peers:
        parser.error("--ik-llama needs --peers")
    if alone := set(sections.NAMES).intersection(arguments.suites):
        given = {key for key, value in vars(arguments).items() if value != parser.get_default(key)}
        if len(arguments.suites) > 1 or given - {*sections.OPTIONS, "suites"}:
            parser.error(f"{min(alone)} runs alone, and takes only --filter, --avx2 and --output")
    return arguments


def measure(arguments: argparse.Namespace, cases: list[Case], results: Results) -> None:
    build_dir = arguments.build_dir.resolve()
    peers = contestants.PEERS if arguments.peers else contestants.SYSTEM_PEERS
    chosen = arguments.only or [*contestants.KDISPATCH, *peers]
    if not arguments.ik_llama:
        if any(who.name == contestants.IK_LLAMA for who in arguments.only or ()):
            raise ValueError("--only names a contestant that needs --ik-llama")
        chosen = [who for who in chosen if who.name != contestants.IK_LLAMA]
    entries = [(who, case.family) for who in chosen for case in cases if who.takes(case)]
    if not entries:
        raise ValueError("none of these contestants takes any of these cases")
    if any(who.needs_peers for who, _ in entries):
        if not arguments.peers:
            raise ValueError("--only names a contestant that needs --peers")
        build.install_peers(build_dir, {who.name for who, _ in entries}, arguments.ik_llama)
    build.build(build_dir, [(contestants.LIMITS, "limits"), *entries], results.avx2)
    cases = models.prepare(build_dir, cases, arguments.peers)
    thread_counts = arguments.threads or sorted({1, results.machine.threads})
    Runner(build_dir, arguments.seconds, results).run(
        cases, chosen, thread_counts, arguments.rounds
    )


def gather(arguments: argparse.Namespace) -> Results:
    """The earlier runs, then this one on top, cut down to the cases that were asked for."""
    earlier = [Results.load(path) for path in arguments.merge]
    if arguments.no_run:
        machine, avx2, default_suites = earlier[0].machine, earlier[0].avx2, tuple(suites.SUITES)
    else:
        machine, avx2, default_suites = Machine.detect(), arguments.avx2, suites.DEFAULT
    names = arguments.suites or default_suites
    cases = suites.select(names, arguments.filter, machine.uncached_bytes)
    if not cases:
        raise ValueError(f"no case of {', '.join(names)} matches {arguments.filter.pattern}")

    results = Results(machine, avx2, runs=[])
    for run in earlier:
        results.merge(run)
    if not arguments.no_run:
        latest = Results(machine, avx2, [datetime.now().astimezone().isoformat(timespec="seconds")])
        measure(arguments, cases, latest)
        results.merge(latest)
    results.keep({case.name for case in cases}, set(arguments.threads or results.timings))
    return results


def write(results: Results, stem: Path) -> None:
    table = report.text(results)
    print(table)
    files = {
        "json": results.to_json(),
        "txt": table,
        "md": report.markdown(results),
        "svg": plot.svg(results),
    }
    for extension, content in files.items():
        save_report(stem, extension, content)
    print(f"wrote {stem}.{{{','.join(files)}}}")


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path need not be UTF-8.
    arguments = parse_arguments()
    try:
        if arguments.suites and (name := arguments.suites[0]) in sections.NAMES:
            sections.run(
                name, arguments.build_dir, arguments.filter, arguments.avx2, arguments.output
            )
            return 0
        results = gather(arguments)
        name = "results-avx2" if results.avx2 else "results"
        write(results, arguments.output or arguments.build_dir / "bench" / name)
    except (build.SetupError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 1 if report.failures(results) else 0


if __name__ == "__main__":
    sys.exit(main())
