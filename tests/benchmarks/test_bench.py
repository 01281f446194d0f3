"""The benchmark's harness checks, measures and writes what it should. No test depends on how long anything takes."""

import re
import shutil
import subprocess
import sys

import pytest
import torch

from bench.__main__ import SUITES
from bench.harness import runner, tables
from bench.harness.case import OURS, SPEEDUP, Settings
from bench.harness.checks import MismatchError
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender
from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")

# Stands in for the suite `contention`. It has a real comparison, a figure from a fresh process, and a crash.
TINY_SUITE = """
import os

from bench.harness.case import Case, Table
from bench.harness.processes import in_fresh_process


def compared(settings):
    from bench.families.elementwise import binary, ops, torch
    from bench.families.workload import Workload

    tiny = Workload("tiny", binary, ops.ElementWiseAdd, torch.add, None, sizes=((4, 4), None))
    return tiny.cases["cpu"].measure(settings)


def tables(device):
    counted = Case("counted", lambda _: {"letters": in_fresh_process(len, "three")}, at_most={"letters": 4})
    crashing = [Case("crashing", lambda _: os._exit(1)), Case("later", lambda _: {"letters": 7})]
    return [Table("slowdown", [Case("compared", compared), counted], rounds=1), Table("broken", crashing)]
"""


def test_a_run_writes_its_sound_tables_and_nothing_else(tmp_path):
    for folder in "bench", "docs/performance":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "bench/contention/suite.py").write_text(TINY_SUITE)
    (tmp_path / "docs/performance/broken.md").write_text("<!-- table cpu contention/broken -->\nold\n<!-- /table -->")
    before = {page: page.read_text(encoding="utf-8") for page in tmp_path.rglob("*.md")}

    command = [sys.executable, "-m", "bench", "contention", "--write"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 1
    assert "Not written, since a case failed or was left out: contention/broken" in run.stderr
    assert "`crashing` failed: its process died" in run.stdout
    assert re.search(r"\| later +\| +7 \|", run.stdout)
    # The summary and the README's headline were rewritten too, so this also shows that they were up to date.
    (changed,) = (page for page, text in before.items() if page.read_text(encoding="utf-8") != text)
    _, block = tables.find_block("table cpu contention/slowdown", [changed])
    assert block.string.startswith(before[changed][: block.start(1)])
    assert re.search(r"\| compared +\|( +[\d,.e-]+ \|){3}", block[1])
    assert "5 | ≤ 4 **missed**" in block[1]
    assert re.search(r"Measured on .+, at commit \S+\.\n.*\nCommand: `python -m bench contention/slowdown ", block[1])


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_pages_have_every_case_of_every_suite(target):
    for suite in SUITES:
        for table in runner.tables_of(suite, target):
            _, block = tables.find_table(f"{suite}/{table.name}", target)
            _, _, *names = re.findall(r"^\| (.*?)[ †‡]* \|", block[1], re.MULTILINE)
            assert names == [case.name for case in table.cases]


def comparison_with(peers, **options):
    contenders = {name: lambda value=value: Contender(lambda: torch.full([3], value)) for name, value in peers.items()}
    return Comparison({OURS: Contender(lambda: torch.ones(3))}, contenders, burst_seconds=0, **options)


@pytest.mark.parametrize("wrong", [1.001, torch.nan, torch.inf])
def test_a_result_that_differs_is_never_timed(tmp_path, wrong):
    settings = Settings("cpu", rounds=1, scratch=tmp_path)
    with pytest.raises(MismatchError, match="wrong: output 0"):
        compare(comparison_with({"right": 1.0, "wrong": wrong}), settings)
    with pytest.raises(MismatchError, match="no peer"):
        compare(comparison_with({"wrong": wrong}, optional=["wrong"]), settings)
    with pytest.raises(MismatchError, match=f"{OURS}: output 0"):
        compare(comparison_with({}, expected=[torch.full([3], wrong)]), settings)

    figures = compare(comparison_with({"right": 1.0, "wrong": wrong}, optional=["wrong"]), settings)
    assert figures["wrong"] == "differs"
    assert figures[SPEEDUP] == figures["right"] / figures[OURS]
