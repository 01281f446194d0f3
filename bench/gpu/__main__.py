"""Times each case beside ATen, torch.compile, JAX and cuDNN, and the card's copy bandwidth. Needs an NVIDIA GPU."""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from bench.gpu import peers, report
from bench.gpu.case import Case
from bench.gpu.harness import Harness, measure_overheads
from bench.gpu.workloads import CASES
from bench.report import write_block

OVERHEADS = "overheads"  # selected by name, like a case


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--only", metavar="SUBSTRING", help="the cases with any of these in their names", **several)
    parser.add_argument("--without", choices=[*peers.NAMES, "peers", OVERHEADS], help="leave out", **several)
    parser.add_argument("--compile-limit", metavar="SECONDS", type=float, default=600, help="for compiling ahead (600)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="save the results there, after each case")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--report", metavar="FILE", type=Path, help="print the tables of saved results; needs no GPU")
    parser.add_argument("--write", action="store_true", help="with --report, update docs/gpu-performance.md")
    options = parser.parse_args()

    if options.report:
        try:
            text = report.page(json.loads(options.report.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.report} holds no results that --json saved: {type(error).__name__}: {error}")
        print(text)
        if options.write:
            write_block(report.BLOCK, text, report.PAGE)
        return
    if options.write:
        parser.error("--write needs --report")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json needs a folder that exists, and {options.json.parent} is none")

    names, parts = [*CASES, OVERHEADS], [part.lower() for part in options.only]
    for part in parts:
        if not any(part in name for name in names):
            parser.error(f"no case has {part!r} in its name; --list prints them")
    names = [name for name in names if any(part in name for part in parts or [""]) and name not in options.without]
    if options.list:
        print(*names, sep="\n")
        return
    without = peers.NAMES if "peers" in options.without else options.without
    cases = [CASES[name] for name in names if name in CASES]
    run = measure(cases, without, OVERHEADS in names, options.compile_limit, options.json)
    has_failed = any(result.verdict == "failed" for result in report.results_of(run))
    sys.exit(int(has_failed or any(isinstance(found, dict) for found in run["overheads"].values())))


def measure(cases: list[Case], without: list[str], with_overheads: bool, limit: float, file: Path | None) -> dict:
    def show(text: str) -> None:
        print(text, flush=True)
        if file:
            draft = file.with_suffix(".draft")
            draft.write_text(json.dumps(run, indent=1))
            draft.replace(file)

    start = time.monotonic()
    with contextlib.closing(Harness(cases, without)) as harness:
        run = harness.machine() | {"cases": {}, "overheads": {}}
        if "failure" in run:
            sys.exit(f"The GPU cannot be used. {run['failure']}")
        show(report.machine(run))
        harness.compile(limit)
        show(f"Compiled after {time.monotonic() - start:.0f} s. Times are in µs, and required ratios in brackets.")
        for case in cases:
            run["cases"][case.name] = harness.measure(case)
            show(report.results_of(run)[-1].line())
    if with_overheads:
        run["overheads"] = measure_overheads()
        show(
            "\n".join(
                f"{name}: {figure} ({limit})".removesuffix(" (-)") for name, figure, limit in report.overhead_rows(run)
            )
        )
    show(f"{report.tally(run)} The run took {time.monotonic() - start:.0f} s.")
    return run


if __name__ == "__main__":
    main()
