"""The maximum in each cell of a grid that is laid over a region of interest."""

import math
from dataclasses import dataclass
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.ir.expr import FLOAT64, INT32, INT64, Expr, cast, clamp, compute_type, constant, floor, maximum, where
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.resampling.regions import check_lengths, on_axis, read_channels_last, write_channels_last
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.fields import Float32, Input, Output, WidthAndHeight
from anydml.schema.operator import Application, Basis, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class RoiPooling(Operator, value=59, since="1_0"):
    """Divides each region into a grid of cells, and returns the maximum of each cell.

    A region is [batch, x1, y1, x2, y2], with its corners included. PooledSize is the grid's (Width, Height).
    """

    ranks = range(4, 5)
    rank_agnostic = False
    basis = Basis.INFERRED
    caveat = (
        "As in ONNX Runtime, coordinates round halves away from 0, an inverted region is one pixel, and a cell outside "
        "the input gives 0. A batch index out of range is clamped. PooledSize may also be (height, width), as ONNX "
        "Runtime passes it: the output's sizes decide."
    )

    InputTensor: Input
    ROITensor: Input
    OutputTensor: Output
    SpatialScale: Float32 = 1.0
    PooledSize: WidthAndHeight

    @classmethod
    def describe(cls, input: TensorDesc, roi: TensorDesc, *, pooled_size: Integers, **attributes: Any) -> Application:
        width, height = per_dimension(pooled_size, 2, "PooledSize", least=1)
        roi = expand_rank(roi, 4)
        output = packed_like(input, (roi.Sizes[-2], *input.Sizes[1:2], height, width))
        return Application(
            cls.from_arguments(input=input, roi=roi, output=output, pooled_size=(width, height), **attributes)
        )

    def check(self, strict: bool) -> Errors:
        count, (width, height) = self.ROITensor.Sizes[2], self.PooledSize
        yield from rules.same_type(self, "InputTensor", "ROITensor", "OutputTensor")
        yield from rules.has_sizes(self, "ROITensor", (1, 1, count, 5), "Each region is [batch, x1, y1, x2, y2].")
        yield from check_lengths(self, "InputTensor", "OutputTensor")
        if 0 in self.PooledSize:
            yield ValidationError("PooledSize", actual=(width, height), expected="none below 1")
        if self.OutputTensor.Sizes[2:] == (width, height):  # ONNX Runtime passes the two exchanged.
            width, height = height, width
        why = "They are the regions, the input's channels, and PooledSize's Height and Width."
        yield from rules.has_sizes(self, "OutputTensor", (count, self.InputTensor.Sizes[1], height, width), why)

    def _cells(self, p: Program, regions: View, axis: int) -> list[View]:
        """Two tables by region and output, on one axis: each cell's first pixel, and its number of pixels."""
        length, outputs = self.InputTensor.Sizes[2 + axis], self.OutputTensor.Sizes[2 + axis]
        tables = [temporary("cells", INT32, (regions.sizes[0], outputs)) for _ in range(2)]
        with p.loop(tables[0].sizes) as k:
            scaled = (cast(k.load(regions[:, first - axis, None]), FLOAT64) * self.SpatialScale for first in (2, 4))
            start, end = (cast(cast(where(x < 0, -floor(0.5 - x), floor(x + 0.5)), INT32), INT64) for x in scaled)
            size, cell = maximum(end - start + 1, 1), k.index(1, dtype=INT64)
            first = clamp(start + cell * size / outputs, 0, length)
            k.store(tables[0], first)
            k.store(tables[1], clamp(start + ((cell + 1) * size + (outputs - 1)) / outputs, 0, length) - first)
        return [on_axis(table, axis) for table in tables]

    def lower(self, p: Program) -> None:
        regions, output = p.view(self.ROITensor)[0, 0], p.view(self.OutputTensor)
        cells = [*self._cells(p, regions, 0), *self._cells(p, regions, 1)]
        source = read_channels_last(p, p.view(self.InputTensor), output.count)
        with write_channels_last(p, output) as target, p.loop(target.sizes) as k:
            top, height, left, width = map(k.load, cells)
            image = clamp(cast(k.load(regions[:, 0, None, None, None]), INT32), 0, min(source.sizes[0], 2**31) - 1)

            def row(y: Expr, best: Expr) -> list[Expr]:
                def pixel(x: Expr, best: Expr) -> list[Expr]:
                    return [maximum(best, k.gather(source, (image, k.index(1), top + y, left + x)))]

                return k.iterate(width, pixel, best)

            (best,) = k.iterate(height, row, constant(-math.inf, compute_type(source.dtype)))
            k.store(target, where((height > 0) & (width > 0), best, 0))
