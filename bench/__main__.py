"""Measures anydml beside its peers and the hardware's limits. Needs Linux and a C compiler."""

import argparse
import dataclasses
import json
import re
import sys
from pathlib import Path

from bench.harness import runner, summary, tables
from bench.harness.case import Table
from bench.harness.tables import Row, TableResult

# Each suite is a package here, whose module `suite` has a function `tables(device)`.
SUITES = (
    "core",
    "families",
    "networks",
    "models",
    "shapes",
    "exported",
    "training",
    "overheads",
    "scaling",
    "contention",
    "c_dispatch",
)


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json needs a folder that exists, and {options.json.parent} is none")
    if options.report:
        results = [result for file in options.report for result in _load(file, parser)]
    else:
        chosen = _select(options, parser)
        if options.list:
            print("\n".join(f"{s}/{t.name}/{case.name}" for s, own in chosen.items() for t in own for case in t.cases))
            return
        if options.write:
            _require_writable(chosen, options, parser)
        results = _measure(chosen, options)

    print("\n\n".join(result.markdown() for result in results))
    unwritten = [result.name for result in results if options.write and not result.is_complete]
    if options.write:
        for result in (result for result in results if result.is_complete):
            tables.replace_block(*tables.find_table(result.name, result.device), result.markdown())
        summary.write()
    if unwritten:
        sys.exit(f"Not written, since a case failed or was left out: {', '.join(unwritten)}")
    sys.exit(any(result.has_failed for result in results))


def _parser() -> argparse.ArgumentParser:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("it must be at least 1")
        return int(text)

    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    about = f"a suite ({', '.join(SUITES)}), or a regular expression to find in SUITE/TABLE/CASE. The default is all"
    parser.add_argument("patterns", metavar="PATTERN", nargs="*", help=about)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--write", action="store_true", help="rewrite the chosen tables in docs, and the summary")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--runs", metavar="N", type=count, help="processes to take the median of")
    parser.add_argument("--rounds", metavar="N", type=count, help="how often each contender is timed in a run")
    about = "leave out a peer, all 'peers' or the 'limit'; may be repeated"
    parser.add_argument("--without", metavar="COLUMN", action="append", default=[], help=about)
    parser.add_argument("--explain", action="store_true", help="print each case's kernels, and a network's profile")
    parser.add_argument("--json", metavar="FILE", type=Path, help="save the results there, after each case")
    parser.add_argument("--report", metavar="FILE", type=Path, nargs="+", help="take saved results; measure nothing")
    return parser


def _select(options: argparse.Namespace, parser: argparse.ArgumentParser) -> dict[str, list[Table]]:
    """The chosen tables by suite, cut down to the chosen cases."""
    patterns = [f"{pattern}/" if pattern in SUITES else pattern for pattern in options.patterns or [""]]
    named = {pattern.partition("/")[0] for pattern in patterns}
    suites = [suite for suite in SUITES if suite in named] if named <= set(SUITES) else SUITES

    def choose(*patterns: str) -> dict[str, list[Table]]:
        anchored = [f"^{pattern}" if pattern.partition("/")[0] in SUITES else pattern for pattern in patterns]
        is_wanted = re.compile("|".join(anchored), re.IGNORECASE).search
        return {suite: own for suite in suites if (own := runner.select(suite, options.device, is_wanted))}

    for pattern in patterns:
        try:
            if not choose(pattern):
                parser.error(f"no case on the device {options.device} matches {pattern!r}; --list prints their names")
        except re.error as error:
            parser.error(f"{pattern!r} is no regular expression: {error}")
    return choose(*patterns)


def _require_writable(chosen: dict, options: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    for suite, own in chosen.items():
        for table in own:
            if options.without or table not in runner.tables_of(suite, options.device):
                parser.error(f"--write needs every case and every peer of {suite}/{table.name}")
            try:
                tables.find_table(f"{suite}/{table.name}", options.device)
            except LookupError as error:
                parser.error(f"--write cannot go on: {error}")


def _measure(chosen: dict[str, list[Table]], options: argparse.Namespace) -> list[TableResult]:
    results: dict[str, TableResult] = {}

    def keep(result: TableResult) -> None:
        results[result.name] = result
        if options.json:
            draft = options.json.with_suffix(".draft")
            draft.write_text(json.dumps(list(results.values()), default=vars))
            draft.replace(options.json)

    if options.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            sys.exit("PyTorch finds no NVIDIA GPU.")
        runner.compile_ahead(chosen, options.without)
    for suite, own in chosen.items():
        own = [dataclasses.replace(t, runs=options.runs or t.runs, rounds=options.rounds or t.rounds) for t in own]
        runner.run(suite, options.device, own, {"without": options.without, "explain": options.explain}, keep)
    return list(results.values())


def _load(file: Path, parser: argparse.ArgumentParser) -> list[TableResult]:
    try:
        saved = json.loads(file.read_bytes())
        return [TableResult(**table | {"rows": [Row(**row) for row in table["rows"]]}) for table in saved]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{file} holds no results that --json saved: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
