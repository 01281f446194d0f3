"""Times each case beside PyTorch, ONNX Runtime, OpenVINO and a hardware probe. Needs Linux and a C compiler."""

import argparse
import re

from anydml.backends.cpu.target import host_target
from bench import chart, harness, peers, report
from bench.process import ENVIRONMENT, in_fresh_process
from bench.workloads import CASES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="a regular expression to find in case names")
    parser.add_argument(
        "--without", action="append", default=[], choices=[*peers.NAMES, "probe"], help="leave out; may be repeated"
    )
    parser.add_argument("--runs", metavar="N", type=int, default=3, help="processes to take the median of (3)")
    parser.add_argument("--rounds", metavar="N", type=int, default=7, help="bursts of each contender in a run (7)")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--write", action="store_true", help="update the page for this processor's vectors, in docs")
    options = parser.parse_args()

    try:
        cases = [case for case in CASES if re.search(options.only, case.name, re.IGNORECASE)]
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if not cases:
        parser.error(f"no case matches {options.only!r}; --list prints their names")
    if min(options.runs, options.rounds) < 1:
        parser.error("--runs and --rounds must be at least 1")
    if options.write and (options.only or options.without):
        parser.error("--write needs every case and every contender")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return
    page = report.DOCS / "avx512-performance.md" if host_target().vector_bytes == 64 else report.PAGE
    if options.write:
        report.require_block("speed", page)

    runs = [
        in_fresh_process(harness.run, cases, options.without, options.rounds, environment=ENVIRONMENT)
        for _ in range(options.runs)
    ]
    results = [report.Result(case, times) for case, *times in zip(cases, *runs, strict=True)]
    text = report.speed(results, peers.NAMES, options.rounds)
    print(text)
    if options.write:
        report.write_block("speed", text, page)
        if page == report.PAGE:
            chart.draw(results, report.DOCS / "speed.svg")


if __name__ == "__main__":
    main()
