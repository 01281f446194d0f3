"""Kernels for scan and sort."""

from collections.abc import Iterator

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.ir.lines import Scan, Sort


def select_scan(scan: Scan, target: Target) -> Iterator[Launch]:
    raise NotImplementedError


def select_sort(sort: Sort, target: Target) -> Iterator[Launch]:
    raise NotImplementedError
