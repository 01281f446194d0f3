"""Kernels for scan and sort."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.target import Target
from anydml.ir.lines import Scan, Sort


def select_scan(scan: Scan, target: Target, threads: int) -> Iterator[Launch]:
    raise NotImplementedError


def select_sort(sort: Sort, target: Target, threads: int) -> Iterator[Launch]:
    raise NotImplementedError
