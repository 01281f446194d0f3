"""Times every family of operators beside PyTorch, and on the CPU beside ONNX Runtime and OpenVINO too."""

import argparse
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.families import tables
from bench.gpu.worker import MAX_WORKERS, Worker
from bench.process import ENVIRONMENT
from bench.report import require_block, write_block

MEASURE = "bench.families.measure"  # only the workers import it, and PyTorch with it
ROUNDS = {"cpu": 5, "cuda": 1}  # a round on the GPU is the median of several samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.families", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="a regular expression to find in FAMILY/NAME")
    parser.add_argument("--device", choices=list(ROUNDS), default="cpu")
    parser.add_argument("--rounds", metavar="N", type=int, help="turns of each contender (5, and 1 on the GPU)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="save the results there, after each workload")
    parser.add_argument("--report", metavar="FILE", type=Path, help="take saved results, and time nothing")
    parser.add_argument("--explain", action="store_true", help="print each workload's kernels")
    parser.add_argument("--list", action="store_true", help="print the names of the workloads")
    parser.add_argument("--write", action="store_true", help="update docs/operator-performance.md")
    options = parser.parse_args()

    try:
        re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.only and (options.write or options.report):
        parser.error("--write and --report take every workload, and so no --only")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json needs a folder that exists, and {options.json.parent} is none")

    if options.report:
        try:
            text = tables.page(run := json.loads(options.report.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.report} holds no results that --json saved: {type(error).__name__}: {error}")
    else:
        if options.write:
            require_block(f"families-{options.device}", tables.PAGE)
        text = tables.page(run := measure(options))
    print(text)
    if options.write:
        write_block(f"families-{run['device']}", text, tables.PAGE)
    sys.exit(any("failure" in result for result in run["results"]))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """In another process, so that a crash or a hang costs one workload."""
    os.environ.update(ENVIRONMENT)
    worker, device = Worker(), options.device
    found = worker.call(f"{MEASURE}:find", options.only, device)
    if "failure" in found:
        sys.exit(f"The device cannot be used. {found['failure']}")
    if not (workloads := found["workloads"]):
        sys.exit(f"No workload matches {options.only!r}; --list prints their names.")
    if options.list:
        print(*(f"{workload['family']}/{workload['name']}" for workload in workloads), sep="\n")
        sys.exit()
    if device == "cuda":
        compile_ahead(workloads, worker)

    run = {"device": device, "machine": found["machine"], "results": []}
    for result in workloads:
        if "failure" not in result:
            arguments = result["family"], result["name"], device, options.rounds or ROUNDS[device]
            result |= worker.call(f"{MEASURE}:measure", *arguments)
        run["results"].append(result)
        print(tables.line(result), file=sys.stderr)
        if options.explain:
            print(result.get("explain") or result.get("traceback", ""), file=sys.stderr)
        if options.json:
            draft = options.json.with_suffix(".draft")
            draft.write_text(json.dumps(run, indent=1))
            draft.replace(options.json)
    worker.stop()
    return run


def compile_ahead(workloads: list[dict[str, Any]], first: Worker) -> None:
    """Many processes fill the disk cache. A failure will show when its workload is timed."""
    others = [Worker() for _ in range(min(len(os.sched_getaffinity(0)), MAX_WORKERS, len(workloads)) - 1)]
    queue = iter(workloads)

    def work(worker: Worker) -> None:
        for workload in queue:
            worker.call(f"{MEASURE}:prepare", workload["family"], workload["name"], "cuda")
        if worker is not first:
            worker.stop()

    with ThreadPoolExecutor(1 + len(others)) as threads:
        list(threads.map(work, [first, *others]))


if __name__ == "__main__":
    main()
