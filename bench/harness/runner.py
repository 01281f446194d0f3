"""Finds the cases of a suite, and measures them in worker processes, one case at a time."""

import contextlib
import dataclasses
import functools
import gc
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness import machine, tables
from bench.harness.case import KEEP_MEMORY, Case, Figures, Settings, Table, is_left_out
from bench.harness.processes import Worker, WorkerError
from bench.harness.tables import Row, TableResult

MAX_COMPILERS = 16  # processes, each of which holds a few GiB on the GPU
COMPILE_TIMEOUT = 600

Address = tuple[str, str, str, str]  # by which a worker finds a case: the suite, device, table and case


@functools.cache
def tables_of(suite: str, device: str) -> Sequence[Table]:
    found = importlib.import_module(f"bench.{suite}.suite").tables(device)
    for table in found:
        if len({case.name for case in table.cases}) < len(table.cases):
            raise ValueError(f"two cases of {suite}/{table.name} have the same name")
    return found


def run(
    suite: str, device: str, chosen: Sequence[Table], options: Mapping, report: Callable[[TableResult], None]
) -> None:
    """Reports a table's results so far after each case. `options` are further fields of `Settings`."""
    results: dict[str, TableResult] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for run_number in range(max(table.runs for table in chosen)):
            with contextlib.ExitStack() as stack:
                worker = None
                for table in (table for table in chosen if run_number < table.runs):
                    if worker is None or worker.environment != table.environment:
                        stack.close()
                        worker = stack.enter_context(contextlib.closing(Worker(table.environment)))
                    if run_number == 0:
                        results[table.name] = _empty_result(suite, device, table, options)
                    settings = Settings(device, table.rounds, Path(scratch), **options)
                    for row in results[table.name].rows:
                        _measure_row(worker, (suite, device, table.name, row.name), settings, table.timeout, row)
                        report(results[table.name])


def _empty_result(suite: str, device: str, table: Table, options: Mapping) -> TableResult:
    is_whole = len(table.cases) == len(_table(suite, device, table.name).cases) and not options["without"]
    rows = [Row(case.name, case.mark, dict(case.at_least), dict(case.at_most)) for case in table.cases]
    return TableResult(
        f"{suite}/{table.name}", device, table.runs, table.rounds, is_whole, machine.describe(device), rows
    )


def _measure_row(worker: Worker, address: Address, settings: Settings, timeout: float, row: Row) -> None:
    if row.failure:
        return
    try:
        row.runs.append(worker.call(_measure, address, settings, timeout=timeout))
        outcome = ", ".join(f"{column} {tables.number(figure)}" for column, figure in row.runs[-1].items())
    except WorkerError as error:
        row.failure = str(error)
        outcome = f"FAILED: {error}"
    print(f"{address[2]}/{row.name}: {outcome}", file=sys.stderr)


def compile_ahead(chosen: Mapping[str, Sequence[Table]], without: Sequence[str]) -> None:
    """Fills the GPU compilers' caches for the tables of several suites. A failure shows when its case is measured."""
    pairs = [(suite, table) for suite, own in chosen.items() for table in reversed(own)]
    # The slowest compilers start first. They are in the tables with the longest timeouts, and then in the later ones.
    pairs.sort(key=lambda pair: -pair[1].timeout)
    jobs = [
        ((suite, "cuda", table.name, case.name), contender)
        for suite, table in pairs
        for case in reversed(table.cases)
        for contender in case.compile_ahead
        if not is_left_out(contender, without)
    ]
    queue = iter(jobs)

    def work(worker: Worker) -> None:
        with contextlib.closing(worker):
            for job in queue:
                with contextlib.suppress(WorkerError):
                    worker.call(_compile, *job, timeout=COMPILE_TIMEOUT)

    workers = [Worker(KEEP_MEMORY) for _ in range(min(len(os.sched_getaffinity(0)), MAX_COMPILERS, len(jobs)))]
    with ThreadPoolExecutor(MAX_COMPILERS) as threads:
        list(threads.map(work, workers))


def select(suite: str, device: str, is_wanted: Callable[[str], bool]) -> list[Table]:
    """The suite's tables, cut down to the cases whose full names are wanted."""
    chosen = []
    for table in tables_of(suite, device):
        if cases := [case for case in table.cases if is_wanted(f"{suite}/{table.name}/{case.name}")]:
            chosen.append(dataclasses.replace(table, cases=cases))
    return chosen


def _table(suite: str, device: str, name: str) -> Table:
    return next(table for table in tables_of(suite, device) if table.name == name)


def _case(address: Address) -> Case:
    suite, device, table, name = address
    cases = _table(suite, device, table).cases
    if not gc.get_freeze_count():
        gc.freeze()  # the libraries that were imported would slow every later collection down
    return next(case for case in cases if case.name == name)


def _measure(address: Address, settings: Settings) -> Figures:
    figures = _case(address).measure(settings)
    _release_memory()
    return figures


def _compile(address: Address, contender: str) -> None:
    _case(address).compile_ahead[contender]()
    _release_memory()


def _release_memory() -> None:
    """The peers' thread pools and arrays go with their case."""
    gc.collect()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
