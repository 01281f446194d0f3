"""Times whole networks beside ONNX Runtime, OpenVINO and a hardware probe. Needs Linux and a C compiler."""

import argparse
import re

from bench import report
from bench.case import OURS
from bench.networks import compiling, measure
from bench.networks.workloads import WORKLOADS
from bench.process import ENVIRONMENT, in_fresh_process

PAGE = report.DOCS / "network-performance.md"
PEERS = ("onnxruntime", "openvino")
COMPILING = "compiling"  # what --only calls the table of compile times and memory


def main() -> None:
    names = ", ".join([*(workload.label for workload in WORKLOADS), COMPILING])
    parser = argparse.ArgumentParser(prog="python -m bench.networks", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help=f"a regular expression to find in {names}")
    parser.add_argument("--alone", action="store_true", help="for tuning: no peers, and one run in this process")
    parser.add_argument("--runs", metavar="N", type=int, default=3, help="processes to take the median of (3)")
    parser.add_argument("--rounds", metavar="N", type=int, default=5, help="bursts of each contender in a run (5)")
    parser.add_argument("--explain", action="store_true", help="print each network's kernels")
    parser.add_argument("--profile", action="store_true", help="print each kernel's time")
    parser.add_argument("--write", action="store_true", help=f"update docs/{PAGE.name}")
    options = parser.parse_args()

    try:
        pattern = re.compile(options.only, re.IGNORECASE)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    workloads = [workload for workload in WORKLOADS if pattern.search(workload.label)]
    if not workloads and not pattern.search(COMPILING):
        parser.error(f"{options.only!r} matches none of {names}")
    if min(options.runs, options.rounds) < 1:
        parser.error("--runs and --rounds must be at least 1")
    if options.write and (options.only or options.alone):
        parser.error("--write needs every network and every contender")
    if options.write:
        report.require_block("networks", PAGE)

    if options.alone and workloads:
        measure.run(workloads, options.rounds, True, options.explain, options.profile)
        return
    runs = 1 if options.alone else options.runs
    parts = [f"{report.machine(*PEERS)} Runs: {runs}. Rounds in each: {options.rounds}."]
    if workloads:
        shown = [(options.explain, options.profile), *[(False, False)] * (runs - 1)]
        times = [
            in_fresh_process(measure.run, workloads, options.rounds, False, *show, environment=ENVIRONMENT)
            for show in shown
        ]
        results = [report.Result(workload, own) for workload, *own in zip(workloads, *times, strict=True)]
        head = ["Network, µs", OURS, *PEERS, "probe", f"best peer ÷ {OURS}", "required", f"{OURS} ÷ probe"]
        parts.append(report.table(head, [report.row(result, (OURS, *PEERS, "probe")) for result in results]))
    if pattern.search(COMPILING):
        parts.append(compiling.table(runs))
    print(text := "\n\n".join(parts))
    if options.write:
        report.write_block("networks", text, PAGE)


if __name__ == "__main__":
    main()
