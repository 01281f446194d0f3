"""The implicit-GEMM kernel for half-precision convolutions, with a fused epilogue.

A small convolution is limited by latency. So while the previous kernel still runs, it computes its addresses and
prefetches its weights into the L2 cache. The filter's sizes are constants, and the batch and the
picture's size are arguments.
"""

import functools

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.division import Divisor, Divisors
from anydml.backends.cuda.codegen.formulas import emit_formulas
from anydml.backends.cuda.codegen.indexing import every, merged, offset_by_reciprocals, total, vector_along
from anydml.backends.cuda.codegen.instructions import prefetch
from anydml.backends.cuda.codegen.shared_memory import ClusterSum
from anydml.backends.cuda.convolution.im2col import Im2colLoader
from anydml.backends.cuda.convolution.tilings import (
    SIDE,
    ConvolutionTiling,
    GemmShape,
    is_within_pixel,
    pixel_axes,
    varies_with_pixels,
)
from anydml.backends.cuda.launch import Launch, Products
from anydml.backends.cuda.target import LINE_BYTES, Target
from anydml.core.layout import ceil_div
from anydml.ir.convolution import Convolution
from anydml.ir.expr import Expr, Op, compute_type
from anydml.ir.view import View
from anydml.symbolic import smaller

MOST_PREFETCHED = 1024  # cache lines, by one program


def launch_convolution(convolution: Convolution, tiling: ConvolutionTiling, target: Target, backwards: bool) -> Launch:
    """The source has its channels last, and the weights are packed in the order of the windows.

    Going `backwards` starts with what the kernel ahead has left in the L2 cache.
    """
    shape = GemmShape.of(convolution)
    groups, down, across = shape.grid(tiling)
    programs = groups * (tiling.persistent_ctas or down) * across * tiling.chunks
    k = Builder("convolution", target, programs, tiling.warps, convolution.reads + convolution.writes, defers_wait=True)
    program = _ConvolutionProgram(k, convolution, tiling, backwards)
    if tiling.persistent_ctas:
        program.emit_persistent()
    else:
        program.emit_one_tile()
    products = Products(2 * convolution.target.count * shape.k_size, convolution.source.dtype)
    return k.launch(convolution, stages=tiling.stages, cluster=tiling.chunks, products=products)


class _ConvolutionProgram:
    def __init__(self, k: Builder, convolution: Convolution, tiling: ConvolutionTiling, backwards: bool) -> None:
        self._k, self._convolution, self._tiling, self._backwards = k, convolution, tiling, backwards
        self._shape = shape = GemmShape.of(convolution)
        groups, self._down, across = shape.grid(tiling)
        rows = tiling.persistent_ctas or self._down
        tile = k.let("tile", f"{k.program} // {tiling.chunks}")
        self._divisors = Divisors(k)
        self._group, self._row = None, k.let("row", f"{tile} // {across}")
        if groups > 1:
            self._group, self._row = Divisor(k, rows).divide(self._row)
        self._has_vectors_of_pixels = merged(convolution.target, pixel_axes(convolution.target)).strides[-1] == 1
        self._pixel_count = k.stride(shape.pixels) if self._has_vectors_of_pixels else k.count(shape.pixels)
        self._outputs = k.let("outputs", f"{tile} % {across} * {tiling.width} + {k.lanes(tiling.width, 1)}")
        self._is_output = f"{self._outputs} < {shape.outputs}" if shape.outputs % tiling.width else None
        source = convolution.source
        self._source = self._in_group(k.input(source), self._stride(source, source.strides[1]))
        self._weights = k.input(convolution.weights, "weights")
        self._pointers = {view: k.input(view) for view in dict.fromkeys(convolution.epilogue.loads)}
        self._loaded: dict[View, str] = {}
        self._prefetch()

    def emit_one_tile(self) -> None:
        k = self._k
        (height, width, k_block, *_) = self._tiling
        chunks = self._tiling.chunks
        chunk = k.let("chunk", f"{k.program} % {chunks}")
        first_pixel = self._first_pixel(self._row)
        pixels = k.let("pixels", f"{first_pixel} + {k.lanes(height, 0)}")
        windows = self._windows(pixels)
        cluster = ClusterSum(k, height, width, chunks, chunk) if chunks > 1 else None
        if cluster:
            pixels = k.let("pixels", f"{first_pixel} + {chunk} * {cluster.share} + {k.lanes(cluster.share, 0)}")
        self._await_source()
        if width <= SIDE:  # a narrow tile has registers to hold the epilogue's loads through the K loop
            self._loaded = {view: self._load(view, pixels) for view in self._pointers}
        sums = k.let("sums", f"tl.zeros([{height}, {width}], tl.float32)")
        blocks = ceil_div(self._shape.k_size, k_block)
        # Given a constant count, the assembler unrolls the loop, and has each product wait for the one before.
        count = k.count(blocks) if blocks > 1 else 1
        bounds = [f"({chunk} + {end}) * {count} // {chunks}" for end in (0, 1)] if cluster else [count]
        with k.loop("block", *bounds) as block:
            first = k.let("first", f"{block} * {k_block}")
            k.line(f"{sums} = tl.dot({windows.load(first, k_block)}, {self._load_weights(first)}, {sums})")
        self._finish(cluster.total(sums) if cluster else sums, pixels)

    def emit_persistent(self) -> None:
        """A persistent, weight-stationary CTA goes down a column of tiles. Later tiles load during each epilogue."""
        k = self._k
        (height, _, k_block, *_) = self._tiling
        self._await_source()
        self._loaded = {view: self._load(view, None) for view in self._pointers if not varies_with_pixels(view)}
        weights = {first: self._load_weights(str(first)) for first in range(0, self._shape.k_size, k_block)}
        bounds = f"{self._row}, {k.count(self._down)}, {self._tiling.persistent_ctas}"
        with k.block(f"for row in tl.range({bounds}, num_stages={self._tiling.stages})"):
            pixels = k.let("pixels", f"{self._first_pixel('row')} + {k.lanes(height, 0)}")
            windows = self._windows(pixels)
            sums = "None"
            for first, block in weights.items():
                sums = k.let("sums", f"tl.dot({windows.load(str(first), k_block)}, {block}, {sums})")
            self._finish(sums, pixels)

    def _prefetch(self) -> None:
        """The first wave of programs prefetches all the weights, a share each."""
        k, weights = self._k, self._convolution.weights
        if not k.target.has_dependent_launch:
            return
        programs = smaller(k.programs, k.target.multiprocessors)
        step = LINE_BYTES // weights.dtype.itemsize
        share = k.count(smaller(ceil_div(weights.distinct, step * programs), MOST_PREFETCHED), "share")  # cache lines
        with k.block(f"if {k.program} < {k.count(programs)}"):
            with k.loop("first", 0, share, k.threads) as first:
                lines = k.let("lines", f"{first} + {k.lanes(k.threads)}")
                offsets = k.let("offsets", f"({k.program} * {share} + {lines}) * {step}")
                prefetch(k, f"{self._weights} + {offsets}", f"({lines} < {share}) & ({offsets} < {weights.distinct})")
            for view, pointer in self._pointers.items():
                if view.strides[2] and not varies_with_pixels(view):
                    prefetch(k, self._address(pointer, view, None), f"{self._outputs} < {self._shape.outputs}")

    def _await_source(self) -> None:
        self._k.await_earlier_kernel()
        self._k.admit_next_kernel()

    def _first_pixel(self, row: str) -> str:
        k = self._k
        (start, step) = (self._down - 1, -1) if self._backwards else (0, 1)
        return k.let("first", f"({k.count(start, 'start')} + {k.count(step, 'step')} * {row}) * {self._tiling.height}")

    def _windows(self, pixels: str) -> Im2colLoader:
        return Im2colLoader(self._k, self._convolution, self._source, pixels, self._is_pixel(pixels))

    def _is_pixel(self, pixels: str) -> str | None:
        return f"{pixels} < {self._pixel_count}" if self._shape.pixels % self._tiling.height else None

    def _in_group(self, pointer: str, stride: int | str) -> str:
        return f"{pointer} + {self._group} * {stride}" if self._group else pointer

    def _load_weights(self, first: str) -> str:
        k = self._k
        strides = self._convolution.weights.strides
        k_block = self._tiling.k_block
        k_size = self._shape.k_size
        terms = k.let("terms", f"{first} + {k.lanes(k_block, 0)}")
        address = f"{self._in_group(self._weights, strides[0])} + {self._outputs} * {strides[1]} + {terms}"
        mask = every(self._is_output, f"{terms} < {k_size}" if k_size % k_block else None)
        return k.let("weights", f"tl.load({address}{f', {mask}, 0' if mask else ''})")

    def _stride(self, view: View, stride: int) -> str:
        return str(stride) if is_within_pixel(view, stride) else self._k.integer(stride)

    def _address(self, pointer: str, view: View, pixels: str | None, has_outputs: bool = True) -> str:
        as_stride = functools.partial(self._stride, view)
        row = "0"
        if pixels:
            rows = merged(view, pixel_axes(view))
            segment = vector_along(self._k, rows) if self._has_vectors_of_pixels else 1
            row = f"{pixels} * 0 + {offset_by_reciprocals(self._divisors, rows, pixels, segment, as_stride)}"
        column = f"{self._outputs} * {as_stride(view.strides[2])}" if has_outputs else "0"
        return f"{self._in_group(pointer, as_stride(view.strides[1]))} + ({total(row, column)})"

    def _load(self, view: View, pixels: str | None) -> str:
        """Loads an operand of the epilogue, in its stored type and with size 1 where it is broadcast."""
        pixels = pixels if varies_with_pixels(view) else None
        has_outputs = bool(view.strides[2])
        mask = every(pixels and self._is_pixel(pixels), self._is_output if has_outputs else None)
        return self._k.let(
            "loaded", f"tl.load({self._address(self._pointers[view], view, pixels, has_outputs)}, {mask})"
        )

    def _finish(self, sums: str, pixels: str) -> None:
        k, target, epilogue = self._k, self._convolution.target, self._convolution.epilogue

        def leaf(node: Expr) -> str:
            if node.op == Op.PRODUCT:
                return sums
            loaded = self._loaded.get(view := epilogue.loads[node.index]) or self._load(view, pixels)
            return k.let("loaded", f"{loaded}.to({type_name(compute_type(view.dtype))})")

        value = sums if epilogue.value is None else emit_formulas(k, [epilogue.value], leaf)[0]
        k.store(self._address(k.output(target), target, pixels), value, every(self._is_pixel(pixels), self._is_output))
