"""The products of a single step, for one tile of rows and units, from operands and weights as the user gave them."""

from collections.abc import Sequence
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.floats import INFINITY_BITS, add_outside_tensor_cores, magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, as_tree, every, power_of_two
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.products.hi_lo_split import LONGEST_HALF_SUM
from anydml.backends.cuda.products.tf32 import tf32_product
from anydml.backends.cuda.products.tilings import CUDA_CORE_K_BLOCK, SMALLEST_SIDE
from anydml.backends.cuda.recurrence.tensor_core_step import StepTile
from anydml.backends.cuda.target import WARP
from anydml.ir.expr import FLOAT32
from anydml.symbolic import larger, smaller


class GateProduct(NamedTuple):
    operand: Access | None  # (B, K); None means zeros
    weights: Access  # (G, H, K)

    @property
    def length(self) -> int:
        return self.weights.view.sizes[2]

    @property
    def gates(self) -> range:
        return range(self.weights.view.sizes[0])

    @property
    def is_half(self) -> bool:
        """Whether the tensor cores take both sides as they are."""
        dtype = self.weights.view.dtype
        return dtype.itemsize == 2 and (not self.operand or self.operand.view.dtype == dtype)


class _Block(NamedTuple):
    """One K-block of a product, loaded."""

    operands: list[str]
    weights: list[str]  # for each gate


def emit_gate_sums(
    k: Builder, tile: StepTile, products: Sequence[GateProduct], first_row: str, first_unit: str, batch: int
) -> list[str]:
    """The sums of all gates of all `products`. A tile too low for the tensor cores uses the CUDA cores."""
    kind = _CudaCoreSums if tile.height < SMALLEST_SIDE else _TensorCoreSums
    return kind(k, tile, first_row, first_unit, k.count(batch)).emit(products)


class _Sums:
    def __init__(self, k: Builder, tile: StepTile, first_row: str, first_unit: str, batch: str) -> None:
        self._k, self._tile = k, tile
        self._first_row, self._first_unit, self._batch = first_row, first_unit, batch

    def emit(self, products: Sequence[GateProduct]) -> list[str]:
        k = self._k
        loaded = list(map(self._load_early, products))
        partial_sums = []
        for product, block in zip(products, loaded, strict=True):
            sums = [self._zeros() for _ in product.gates]
            if block:
                self._accumulate(product, block, sums)
            else:
                with k.loop("first", 0, k.integer(product.length), self._tile.k_block) as first:
                    self._accumulate(product, self._load_block(product, first), sums)
            partial_sums += sums
        return self._totals(partial_sums)

    def _load_early(self, product: GateProduct) -> _Block | None:
        """The whole product, if it is best loaded before any is multiplied."""
        return None

    def _k_block(self, product: GateProduct, least: int) -> int:
        return smaller(self._tile.k_block, larger(power_of_two(product.length), least))

    def _load_operand(self, product: GateProduct, rows: str, inner: str, k_block: int) -> str:
        """Rows past the end are masked, since all programs would otherwise queue for the last row's cache lines."""
        row = self._k.let("row", f"{self._first_row} + {rows}")
        if not product.operand:
            return self._k.let("zeros", f"(({row} + {inner}) * 0).to({type_name(product.weights.view.dtype)})")
        return self._load(product, product.operand, [row], inner, k_block, f"{row} < {self._batch}")

    def _load_weights(self, product: GateProduct, units: str, inner: str, k_block: int) -> list[str]:
        """Lanes past the end read the last unit again, which is cheaper than a mask."""
        k = self._k
        unit = k.let(
            "unit", f"tl.minimum({self._first_unit} + {units}, {k.integer(product.weights.view.sizes[1])} - 1)"
        )
        return [self._load(product, product.weights, [gate, unit], inner, k_block) for gate in product.gates]

    def _load(
        self,
        product: GateProduct,
        access: Access,
        outer: Sequence[str | int],
        inner: str,
        k_block: int,
        mask: str | None = None,
    ) -> str:
        k = self._k
        is_inside = f"{inner} < {k.integer(product.length)}"
        mask = every(mask, is_inside if product.length % k_block else None)
        masking = f", {mask}, 0" if mask else ""
        return k.let("block", f"tl.load({access.address(*outer, inner)}{masking})")

    def _zeros(self) -> list[str]:
        """The variables in which one gate is accumulated."""
        raise NotImplementedError

    def _load_block(self, product: GateProduct, first: str) -> _Block:
        raise NotImplementedError

    def _accumulate(self, product: GateProduct, block: _Block, sums: Sequence[list[str]]) -> None:
        raise NotImplementedError

    def _totals(self, gates: Sequence[list[str]]) -> list[str]:
        raise NotImplementedError


class _CudaCoreSums(_Sums):
    """The threads divide K. Each row has its own variables, so that one load of the weights serves them all."""

    def _load_early(self, product: GateProduct) -> _Block | None:
        return self._load_block(product, "0") if product.length <= self._tile.k_block else None

    def _zeros(self) -> list[str]:
        return [self._k.let("sums", f"tl.zeros([{self._tile.width}], tl.float32)") for _ in range(self._tile.height)]

    def _load_block(self, product: GateProduct, first: str) -> _Block:
        k, k_block = self._k, self._k_block(product, WARP)
        inner = k.let("inner", f"{first} + {k.lanes(k_block, 1)}")
        units = k.let("units", k.lanes(self._tile.width, 0))
        # With the shape of the weights, a row also gets their layout, and need not pass through shared memory.
        rows = [f"{units} * 0 + {row}" for row in range(self._tile.height)]
        operands = [self._load_operand(product, row, inner, k_block) for row in rows]
        return _Block(operands, self._load_weights(product, units, inner, k_block))

    def _accumulate(self, product: GateProduct, block: _Block, sums: Sequence[list[str]]) -> None:
        for weights, of_each_row in zip(block.weights, sums, strict=True):
            for operand, total in zip(block.operands, of_each_row, strict=True):
                self._k.line(f"{total} += tl.sum({operand}.to(tl.float32) * {weights}.to(tl.float32), 1)")

    def _totals(self, gates: Sequence[list[str]]) -> list[str]:
        return list(map(self._as_tile, gates))

    def _as_tile(self, sums: list[str]) -> str:
        k = self._k
        total = k.let("sums", f"{sums[0]}[None, :]")
        for row, own in enumerate(sums[1:], 1):
            total = k.let("sums", f"tl.where({k.lanes(self._tile.height, 0)} == {row}, {own}[None, :], {total})")
        return total


class _TensorCoreSums(_Sums):
    def emit(self, products: Sequence[GateProduct]) -> list[str]:
        k = self._k
        sums = super().emit(products)
        if all(product.is_half for product in products):
            return sums
        largest = as_tree(list(map(magnitude_bits, sums)), lambda a, b: f"tl.maximum({a}, {b})")
        with k.block(f"if tl.max({largest}) >= {INFINITY_BITS}"):  # see `tf32`
            exact = [total for product in products for total in self._ieee_sums(product)]
            for old, new in zip(sums, exact, strict=True):  # the other rows keep their bits
                k.line(f"{old} = tl.where({magnitude_bits(old)} < {INFINITY_BITS}, {old}, {new})")
        return sums

    def _zeros(self) -> list[str]:
        tile = self._tile
        return [
            self._k.let("sums", f"tl.zeros({[tile.warps] * tile.splits_k + [tile.height, tile.width]}, tl.float32)")
        ]

    def _load_block(self, product: GateProduct, first: str) -> _Block:
        k, tile = self._k, self._tile
        shares = tile.warps if tile.splits_k else 1
        k_block = self._k_block(product, SMALLEST_SIDE * shares)
        if tile.splits_k:
            first = k.let("starts", f"{first} + {k.lanes(shares)}[:, None, None] * {k_block // shares}")
        return self._load_tiles(product, first, k_block // shares, k_block)

    def _load_tiles(self, product: GateProduct, first: str, share: int, k_block: int) -> _Block:
        k = self._k
        along, down = (k.let("inner", f"{first} + {k.lanes(share, axis)}") for axis in (1, 0))
        operand = self._load_operand(product, k.lanes(self._tile.height, 0), along, k_block)
        return _Block([operand], self._load_weights(product, k.lanes(self._tile.width, 1), down, k_block))

    def _accumulate(self, product: GateProduct, block: _Block, sums: Sequence[list[str]]) -> None:
        k, (operand,) = self._k, block.operands
        for weights, (total,) in zip(block.weights, sums, strict=True):
            if not product.is_half:
                widened = (k.let("block", f"{side}.to(tl.float32)") for side in (operand, weights))
                add_outside_tensor_cores(k, total, tf32_product(k, *widened))
            elif product.length > LONGEST_HALF_SUM:
                add_outside_tensor_cores(k, total, f"tl.dot({operand}, {weights})")
            else:
                k.line(f"{total} = tl.dot({operand}, {weights}, {total})")

    def _totals(self, gates: Sequence[list[str]]) -> list[str]:
        """Adds up the warps' shares. Triton's own reduction would take barriers for each gate."""
        k, tile = self._k, self._tile
        if not tile.splits_k:
            return [sums for (sums,) in gates]
        size = tile.height * tile.width
        memory = SharedMemory(k, FLOAT32, len(gates) * tile.warps * size, is_dynamic=True)
        rows, units = k.lanes(tile.height, 0), k.lanes(tile.width, 1)
        # In this order, a warp stores one register of its accumulators to consecutive words.
        index = k.let("index", f"({units} // 8 * 2 + {units} % 2) * {4 * tile.height} + {rows} * 4 + {units} // 2 % 4")
        target, source = memory.locate(f"{k.lanes(tile.warps)}[:, None, None] * {size} + {index}"), memory.locate(index)
        starts = [number * tile.warps * size for number in range(len(gates))]
        for start, (sums,) in zip(starts, gates, strict=True):
            memory.store(target, start, sums)
        k.barrier()
        shares = ([memory.load(source, start + warp * size)[0] for warp in range(tile.warps)] for start in starts)
        return [k.let("sums", as_tree(own, lambda a, b: f"({a} + {b})")) for own in shares]

    def _ieee_sums(self, product: GateProduct) -> list[str]:
        k, tile = self._k, self._tile
        sums = [k.let("exact", f"tl.zeros({[tile.height, tile.width]}, tl.float32)") for _ in product.gates]
        with k.block(f"for first in tl.range(0, {k.integer(product.length)}, {CUDA_CORE_K_BLOCK}, num_stages=1)"):
            (operand,), gates = self._load_tiles(product, k.as_index("first"), CUDA_CORE_K_BLOCK, CUDA_CORE_K_BLOCK)
            for weights, total in zip(gates, sums, strict=True):
                terms = f'tl.dot({operand}.to(tl.float32), {weights}.to(tl.float32), input_precision="ieee")'
                add_outside_tensor_cores(k, total, terms)
        return sums
