"""Loads and stores a vector of a tensor's elements, whatever their type and stride, in their compute type."""

import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from anydml.backends.cpu.codegen import half_precision
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.partial_vectors import load_first, store_first
from anydml.backends.cpu.codegen.values import I32, VOID, Number, Type, Uniform, Value, concatenate
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.tensor import DType
from anydml.ir.view import View
from anydml.symbolic import formatted

# Past this footprint an output would leave the cache before anyone reads it. So it is written by streaming
# (non-temporal) stores, which save reading each line before it is overwritten. This is three quarters of a 32 MB L3, as
# on Zen 4.
STREAMING_BYTES = 24 << 20


# Past this footprint, reads come from beyond a core's own cache, and are worth prefetching.
PREFETCHING_BYTES = 2 << 20
LEAD_BYTES = 2048  # The prefetch distance, chosen by fills, additions and exponentials on a Skylake Xeon.

MAX_SPACING = 4  # elements; up to this stride, whole vectors are moved and shuffled


class LaneStep(enum.StrEnum):
    """How the address moves from one lane's element to the next."""

    CONTIGUOUS = enum.auto()
    BROADCAST = enum.auto()
    STRIDED = enum.auto()


def vector_type(dtype: DType, lanes: int) -> Type:
    """LLVM's type for values. Half-precision floats are held as their bits."""
    if dtype == np.bool_:
        return Type("i1", lanes)
    return Type({"f4": "float", "f8": "double"}.get(dtype.str[1:], f"i{8 * dtype.itemsize}"), lanes)


def lane_mask(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes, for any count. A `count` that is a mask already is returned as it is."""
    if count.type.lanes:
        return count
    limit = count.minimum(lanes).convert("trunc", "i32").splat(lanes)
    return count.function.constant(range(lanes), limit.type) < limit


@dataclass(frozen=True)
class Access:
    """All that a kernel's code knows about a view. With a `count` or a mask, only those lanes touch memory."""

    dtype: DType
    step: LaneStep = LaneStep.CONTIGUOUS
    streaming: bool = False
    spacing: int = 0  # a small stride that is part of the code
    is_counter: bool = False
    is_beyond_l2: bool = False  # the view is too large for a core's own cache, and is walked in memory order
    is_beyond_l3: bool = False  # the view is loaded, and is too large for the shared cache too
    is_shared: bool = False  # neighbouring rows load the same elements, which therefore need no prefetching
    is_paced: bool = False  # so much arithmetic follows each access that the core cannot run ahead to the next ones

    @classmethod
    def along(cls, view: View, axis: int, streaming: bool = False) -> "Access":
        stride = view.strides[axis] if view.sizes[axis] > 1 else 1
        if stride == 1:
            step = LaneStep.CONTIGUOUS
        elif stride == 0:
            step = LaneStep.BROADCAST
        else:
            step = LaneStep.STRIDED
        return cls(view.dtype, step, streaming=streaming and step == LaneStep.CONTIGUOUS, is_beyond_l2=streaming)

    @classmethod
    def in_loop(cls, view: View, streaming: bool = False, is_beyond_l2: bool = False) -> "Access":
        """The access of a loop kernel, whose vectors run along the last axis."""
        access = cls.along(view, -1, streaming)
        stride = view.strides[-1]
        is_small = access.step == LaneStep.STRIDED and -1 <= stride <= MAX_SPACING
        return replace(access, spacing=stride if is_small else 0, is_counter=view.is_counter, is_beyond_l2=is_beyond_l2)

    @property
    def is_slow(self) -> bool:
        return self.step == LaneStep.STRIDED and not self.spacing and not self.is_counter

    def advance(self, address: Value, elements: Number, stride: Value) -> Value:
        """`stride` is in bytes. It is used only where the code cannot know it."""
        known = {LaneStep.CONTIGUOUS: 1, LaneStep.BROADCAST: 0}.get(self.step, self.spacing or None)
        return address + elements * (stride if known is None else known * self.dtype.itemsize)

    def load(self, address: Value, lanes: int, stride: Value | None = None, count: Value | None = None) -> Value:
        f = address.function
        stored = vector_type(self.dtype, lanes)
        if self.step == LaneStep.BROADCAST:
            single = self._position(address) if self.is_counter else f.load(Type(stored.element, 1), address)
            return Uniform.spread(self.from_stored(single), lanes)
        self._prefetch(address, lanes, to_write=False)
        if self.is_counter:
            assert stride is not None
            step = (
                1 if self.step == LaneStep.CONTIGUOUS else self.spacing or self._position(stride).shuffle([0] * lanes)
            )
            bits = self._position(address).shuffle([0] * lanes) + f.constant(range(lanes), stored) * step
        elif self.step == LaneStep.CONTIGUOUS and count is None:
            bits = f.load(stored, address)
        elif count is not None and self.avoids_masks(f, count, to_store=False):
            bits = load_first(address, stored, count)
        elif self._shuffles(f, masks=count is not None or self.spacing > 1, to_store=False):
            start, picks, mask = self._covering_segment(address, lanes, count)
            segment = Access(np.dtype(f"u{self.dtype.itemsize}")).load(start, len(picks), None, mask)
            bits = segment.shuffle([picks.index(lane) for lane in range(lanes)]).convert("bitcast", stored.element)
        elif count is None:
            bits = concatenate([f.load(Type(stored.element, 1), at) for at in spaced(address, stride, lanes)])
        else:
            bits = self._load_masked(address, stored, stride, count)
        return self.from_stored(bits)

    def _load_masked(self, address: Value, stored: Type, stride: Value | None, count: Value) -> Value:
        f = address.function
        name, where, mask = self._masked("load", "gather", address, stored, stride, count)
        return f.call(name, stored, where, f.constant(1, I32), mask, f.constant(0, stored))

    def from_stored(self, bits: Value) -> Value:
        return half_precision.widen(bits, self.dtype) if self.is_half else bits

    def to_stored(self, value: Value) -> Value:
        return half_precision.narrow(value, self.dtype) if self.is_half else value

    def _prefetch(self, address: Value, lanes: int, to_write: bool) -> None:
        if (
            self.is_beyond_l2
            and self.step == LaneStep.CONTIGUOUS
            and (self.is_paced or address.function.target.gains_from_prefetch(self.is_beyond_l3))
        ):
            prefetch_vectors(address + LEAD_BYTES, lanes * self.dtype.itemsize, 1, to_write)

    def _position(self, address: Value) -> Value:
        """A counter's buffer starts at address 0."""
        position = address.convert("ptrtoint", "i64") >> self.dtype.itemsize.bit_length() - 1
        return position.convert("trunc", vector_type(self.dtype, 0).element).splat(1)

    def _masks_quickly(self, f: Function, to_store: bool) -> bool:
        """Before AVX-512, only wide elements can be masked, and masked stores are slow."""
        return f.target.vector_bytes == 64 or (f.target.has("avx2") and self.dtype.itemsize >= 4 and not to_store)

    def avoids_masks(self, f: Function, count: Value, to_store: bool) -> bool:
        """Whether it pays to branch on the count, and move that many lanes without a mask."""
        return self.step == LaneStep.CONTIGUOUS and not count.type.lanes and not self._masks_quickly(f, to_store)

    def _shuffles(self, f: Function, masks: bool, to_store: bool) -> bool:
        return bool(self.spacing) and (self._masks_quickly(f, to_store) or not masks)

    def _covering_segment(
        self, address: Value, lanes: int, count: Value | None
    ) -> tuple[Value, list[int], Value | None]:
        """The contiguous segment that covers a strided vector.

        Returns the segment's start, the lane that each of its elements belongs to (or -1), and its mask.
        """
        f = address.function
        if self.spacing < 0:
            picks = list(reversed(range(lanes)))
            mask = None if count is None else lane_mask(count, lanes).shuffle(picks)
            return address + (1 - lanes) * self.dtype.itemsize, picks, mask
        picks = [-1 if index % self.spacing else index // self.spacing for index in range(lanes * self.spacing)]
        if count is not None and count.type.lanes:
            return address, picks, count.shuffle([lanes if pick < 0 else pick for pick in picks], count.like(0))
        mask = f.constant([pick >= 0 for pick in picks], Type("i1", len(picks)))
        return address, picks, mask if count is None else mask & lane_mask(count * self.spacing, len(picks))

    def store(
        self,
        address: Value,
        value: Value,
        stride: Value | None = None,
        count: Value | None = None,
        may_stream: Value | None = None,
    ) -> None:
        f = address.function
        bits = self.to_stored(value)
        if not (self.streaming and f.target.streams and bits.type.nbytes >= 16):
            self._prefetch(address, bits.type.lanes, to_write=True)
            self._store_plainly(address, bits, stride, count)
            return
        # Streaming stores need alignment. In pieces of 16 bytes, that of any ordinary allocation is enough.
        can_stream = _is_aligned(address, 16)
        can_stream = can_stream if may_stream is None else can_stream & may_stream
        for streams in f.either(can_stream if count is None else can_stream & (count >= bits.type.lanes)):
            if streams:
                _stream(address, bits)
            else:
                self._store_plainly(address, bits, stride, count)

    @property
    def is_half(self) -> bool:
        return self.dtype in (np.float16, ml_dtypes.bfloat16)

    def _store_plainly(self, address: Value, bits: Value, stride: Value | None, count: Value | None) -> None:
        f = address.function
        if self.step == LaneStep.BROADCAST:
            f.store(address, bits.lane(0))
        elif self.step == LaneStep.CONTIGUOUS and count is None:
            f.store(address, bits)
        elif count is not None and self.avoids_masks(f, count, to_store=True):
            store_first(address, bits, count)
        elif self._shuffles(f, masks=count is not None or self.spacing > 1, to_store=True):
            start, picks, mask = self._covering_segment(address, bits.type.lanes, count)
            Access(self.dtype)._store_plainly(start, bits.shuffle(picks), None, mask)
        elif count is None:
            for lane, at in enumerate(spaced(address, stride, bits.type.lanes)):
                f.store(at, bits.lane(lane))
        else:
            name, where, mask = self._masked("store", "scatter", address, bits.type, stride, count)
            f.call(name, VOID, bits, where, f.constant(1, I32), mask)

    def _masked(
        self,
        if_contiguous: str,
        if_strided: str,
        address: Value,
        stored: Type,
        stride: Value | None,
        count: Value | None,
    ) -> tuple[str, Value, Value]:
        """The intrinsic, its address or addresses, and its mask."""
        f = address.function
        lanes = stored.lanes
        mask = f.constant(1, stored.of("i1")) if count is None else lane_mask(count, lanes)
        if self.step == LaneStep.CONTIGUOUS:
            return f"llvm.masked.{if_contiguous}.{stored.suffix}.p0", address, mask
        assert stride is not None
        addresses = address + stride.splat(lanes) * f.constant(range(lanes), stored.of("i64"))
        return f"llvm.masked.{if_strided}.{stored.suffix}.{addresses.type.suffix}", addresses, mask


def spaced(address: Value, stride: Value | float | None, count: int) -> list[Value]:
    """The addresses for scalar loads or stores, since gather and scatter are microcoded on many processors."""
    assert stride is not None
    return list(itertools.accumulate([address.function.as_value(stride)] * (count - 1), initial=address))


def _is_aligned(address: Value, nbytes: int) -> Value:
    return (address.convert("ptrtoint", "i64") & nbytes - 1).equals(0)


def _stream(address: Value, bits: Value) -> None:
    """A non-temporal store, in whole vectors where the address allows, since they hold fewer store buffers."""
    f = address.function
    widest = min(bits.type.nbytes, f.target.vector_bytes)
    for is_aligned in f.either(_is_aligned(address, widest)) if widest > 16 else [False]:
        _stream_in_pieces(address, bits, widest if is_aligned else 16)


def _stream_in_pieces(address: Value, bits: Value, piece_bytes: int) -> None:
    """It is inline assembly, because LLVM may silently drop its own non-temporal hint."""
    f = address.function
    words = Type("i32", bits.type.nbytes // 4)
    value = f.emit(words, f"bitcast {bits} to {words}")
    instruction = "vmovntdq" if f.target.has("avx2") else "movntdq"
    for first in range(0, words.lanes, piece_bytes // 4):
        piece = value.shuffle(range(first, first + piece_bytes // 4))
        at = address + 4 * first
        operands = f"ptr elementtype({piece.type}) {at.text}, {piece}"
        f.emit(VOID, f'call void asm sideeffect "{instruction} $1, $0", "=*m,x"({operands})')


def finish_streaming(f: Function) -> None:
    """Makes streaming stores visible to other threads. A kernel that makes any ends with this."""
    if f.target.streams:
        f.call("llvm.x86.sse.sfence", VOID)


def prefetch(address: Value, level: int = 2, to_write: bool = False) -> None:
    """The address need not be valid. The default level is L2, which can have far more misses pending than L1."""
    f = address.function
    f.call("llvm.prefetch.p0", VOID, address, *(f.constant(n, I32) for n in (to_write, 4 - level, 1)))


def prefetch_vectors(address: Value, nbytes: int, level: int = 2, to_write: bool = False) -> None:
    for offset in range(0, nbytes, CACHE_LINE):
        prefetch(address + offset, level, to_write)


def is_beyond_cache(target: Target, *views: View) -> bool:
    return sum(view.nbytes for view in views) > STREAMING_BYTES * (2 if target.keeps_excess_in_cache else 1)


def suits_streaming(view: View, axis: int) -> bool:
    """Whether the rows along `axis` can be streamed nearly whole. Mixing both kinds of store in one line is slow."""
    row_bytes = view.sizes[axis] * view.dtype.itemsize
    return row_bytes >= 32 * CACHE_LINE or row_bytes % CACHE_LINE == 0


def strided_slow_paths(views: Sequence[View]) -> list[str]:
    pattern = "{} is reached element by element: its stride along the vectors is {}"
    return [
        formatted(pattern, view.buffer.name, view.strides[-1])
        for view in views
        if Access.along(view, -1).step == LaneStep.STRIDED
    ]


def vectors(f: Function, length: Value, lanes: int, unroll: int = 1) -> Iterator[tuple[list[Value], Value | None]]:
    """Emits a row's main loop, and then its remainder loop.

    The main loop yields the first elements of `unroll` whole vectors, and None. The remainder loop yields the first
    element of one vector, and how many elements are left.
    """
    whole = length - length % (lanes * unroll)
    for first in f.range(0, whole, lanes * unroll):
        yield [first + number * lanes for number in range(unroll)], None
    for first in f.range(whole, length, lanes):
        yield [first], length - first
