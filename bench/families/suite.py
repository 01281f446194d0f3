"""One table for each family."""

from bench.families import (
    attention,
    basics,
    elementwise,
    indexing,
    movement,
    products,
    quantization,
    recurrent,
    reduction,
    windows,
)
from bench.harness.case import Table

FAMILIES = attention, basics, elementwise, indexing, movement, products, quantization, recurrent, reduction, windows


def tables(device: str) -> list[Table]:
    return [
        Table(
            family.__name__.rpartition(".")[2],
            [workload.cases[device] for workload in family.WORKLOADS if device in workload.cases],
            rounds=5 if device == "cpu" else 1,  # a round on the GPU has several samples, and they hardly vary
        )
        for family in FAMILIES
    ]
