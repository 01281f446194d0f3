"""Loads and stores a vector of a tensor's elements, whatever their type and stride, in their compute type."""

import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from anydml.backends.cpu.codegen import half_precision
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I32, VOID, Number, Type, Uniform, Value, concatenate
from anydml.core.alignment import CACHE_LINE
from anydml.core.tensor import DType
from anydml.ir.view import View

# Past this footprint an output would leave the cache before anyone reads it, so it is written round the cache,
# which saves reading each line before it is overwritten. Three quarters of a 32 MB L3, as on Zen 4.
STREAMING_BYTES = 24 << 20


# Past this, reads come from beyond a core's own cache, and are worth asking for early.
PREFETCHING_BYTES = 2 << 20
LEAD_BYTES = 2048  # chosen by fills, additions and exponentials on a Skylake Xeon

MOST_SPACING = 4  # elements; up to this stride, whole vectors are moved and shuffled


class Step(enum.StrEnum):
    """From one lane's element to the next."""

    CONTIGUOUS = enum.auto()
    BROADCAST = enum.auto()
    STRIDED = enum.auto()


def vector_type(dtype: DType, lanes: int) -> Type:
    """LLVM's type for values. Half-precision floats are held as their bits."""
    if dtype == np.bool_:
        return Type("i1", lanes)
    return Type({"f4": "float", "f8": "double"}.get(dtype.str[1:], f"i{8 * dtype.itemsize}"), lanes)


def lane_mask(count: Value, lanes: int) -> Value:
    """The first `count` lanes, which may be none or more than there are. A mask stays as it is."""
    if count.type.lanes:
        return count
    limit = count.minimum(lanes).convert("trunc", "i32").splat(lanes)
    return count.function.constant(range(lanes), limit.type) < limit


@dataclass(frozen=True)
class Access:
    """All that a kernel's code knows about a view. With a `count` or a mask, only those lanes touch memory."""

    dtype: DType
    step: Step = Step.CONTIGUOUS
    streaming: bool = False
    spacing: int = 0  # a small stride that is part of the code
    is_counter: bool = False
    is_far: bool = False  # it is beyond the core's own cache, and walked in memory order
    is_uncached: bool = False  # it is a load from beyond the shared cache too

    @classmethod
    def along(cls, view: View, axis: int, streaming: bool = False) -> "Access":
        stride = view.strides[axis] if view.sizes[axis] > 1 else 1
        step = {0: Step.BROADCAST, 1: Step.CONTIGUOUS}.get(stride, Step.STRIDED)
        return cls(view.dtype, step, streaming and step == Step.CONTIGUOUS, is_far=streaming)

    @classmethod
    def in_loop(cls, view: View, streaming: bool = False, is_far: bool = False) -> "Access":
        """Along the last axis."""
        access, stride = cls.along(view, -1, streaming), view.strides[-1]
        is_small = access.step == Step.STRIDED and -1 <= stride <= MOST_SPACING
        return replace(access, spacing=stride if is_small else 0, is_counter=view.is_counter, is_far=is_far)

    @property
    def is_slow(self) -> bool:
        return self.step == Step.STRIDED and not self.spacing and not self.is_counter

    def advance(self, address: Value, elements: Number, stride: Value) -> Value:
        """`stride` is in bytes. It is used only where the code cannot know it."""
        known = {Step.CONTIGUOUS: 1, Step.BROADCAST: 0}.get(self.step, self.spacing or None)
        return address + elements * (stride if known is None else known * self.dtype.itemsize)

    def load(self, address: Value, lanes: int, stride: Value | None = None, count: Value | None = None) -> Value:
        f, stored = address.function, vector_type(self.dtype, lanes)
        if self.step == Step.BROADCAST:
            single = self._position(address) if self.is_counter else f.load(Type(stored.element, 1), address)
            return Uniform.spread(self.from_stored(single), lanes)
        self._fetch_ahead(address, lanes, to_write=False)
        if self.is_counter:
            assert stride is not None
            step = 1 if self.step == Step.CONTIGUOUS else self.spacing or self._position(stride).shuffle([0] * lanes)
            bits = self._position(address).shuffle([0] * lanes) + f.constant(range(lanes), stored) * step
        elif self.step == Step.CONTIGUOUS and count is None:
            bits = f.load(stored, address)
        elif count is not None and self.avoids_masks(f, count, to_store=False):
            loaded = f.variable(f.constant(0, stored))
            for is_whole in f.either(count >= lanes):
                loaded.value = (
                    f.load(stored, address) if is_whole else self._load_masked(address, stored, stride, count)
                )
            bits = loaded.value
        elif self._shuffles(f, masks=count is not None or self.spacing > 1, to_store=False):
            start, picks, mask = self._run(address, lanes, count)
            run = Access(np.dtype(f"u{self.dtype.itemsize}")).load(start, len(picks), None, mask)
            bits = run.shuffle([picks.index(lane) for lane in range(lanes)]).convert("bitcast", stored.element)
        elif count is None:
            bits = concatenate([f.load(Type(stored.element, 1), place) for place in spaced(address, stride, lanes)])
        else:
            bits = self._load_masked(address, stored, stride, count)
        return self.from_stored(bits)

    def _load_masked(self, address: Value, stored: Type, stride: Value | None, count: Value) -> Value:
        f = address.function
        name, where, mask = self._masked("load", "gather", address, stored, stride, count)
        return f.call(name, stored, where, f.constant(1, I32), mask, f.constant(0, stored))

    def from_stored(self, bits: Value) -> Value:
        return half_precision.widen(bits, self.dtype) if self._is_half else bits

    def to_stored(self, value: Value) -> Value:
        return half_precision.narrow(value, self.dtype) if self._is_half else value

    def _fetch_ahead(self, address: Value, lanes: int, to_write: bool) -> None:
        if self.is_far and self.step == Step.CONTIGUOUS and address.function.target.fetches_ahead(self.is_uncached):
            prefetch_vectors(address + LEAD_BYTES, lanes * self.dtype.itemsize, 1, to_write)

    def _position(self, address: Value) -> Value:
        """A counter's buffer starts at address 0."""
        position = address.convert("ptrtoint", "i64") >> self.dtype.itemsize.bit_length() - 1
        return position.convert("trunc", vector_type(self.dtype, 0).element).splat(1)

    def _masks_quickly(self, f: Function, to_store: bool) -> bool:
        """Before AVX-512, only wide elements can be masked, and masked stores are slow."""
        return f.target.vector_bytes == 64 or (f.target.has("avx2") and self.dtype.itemsize >= 4 and not to_store)

    def avoids_masks(self, f: Function, count: Value, to_store: bool) -> bool:
        """Whether it pays to look if the count covers the whole vector."""
        return self.step == Step.CONTIGUOUS and not count.type.lanes and not self._masks_quickly(f, to_store)

    def _shuffles(self, f: Function, masks: bool, to_store: bool) -> bool:
        return bool(self.spacing) and (self._masks_quickly(f, to_store) or not masks)

    def _run(self, address: Value, lanes: int, count: Value | None) -> tuple[Value, list[int], Value | None]:
        """The contiguous elements that a vector spans: their start, the lane of each or else -1, and their mask."""
        f = address.function
        if self.spacing < 0:
            picks = list(reversed(range(lanes)))
            mask = None if count is None else lane_mask(count, lanes).shuffle(picks)
            return address + (1 - lanes) * self.dtype.itemsize, picks, mask
        picks = [-1 if place % self.spacing else place // self.spacing for place in range(lanes * self.spacing)]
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
            self._fetch_ahead(address, bits.type.lanes, to_write=True)
            self._store_plainly(address, bits, stride, count)
            return
        # Streaming stores need alignment. In pieces of 16 bytes, that of any ordinary allocation is enough.
        can_stream = (address.convert("ptrtoint", "i64") & 15).equals(0)
        can_stream = can_stream if may_stream is None else can_stream & may_stream
        for streams in f.either(can_stream if count is None else can_stream & (count >= bits.type.lanes)):
            if streams:
                _stream(address, bits)
            else:
                self._store_plainly(address, bits, stride, count)

    @property
    def _is_half(self) -> bool:
        return self.dtype in (np.float16, ml_dtypes.bfloat16)

    def _store_plainly(self, address: Value, bits: Value, stride: Value | None, count: Value | None) -> None:
        f = address.function
        if self.step == Step.BROADCAST:
            f.store(address, bits.lane(0))
        elif self.step == Step.CONTIGUOUS and count is None:
            f.store(address, bits)
        elif count is not None and self.avoids_masks(f, count, to_store=True):
            for is_whole in f.either(count >= bits.type.lanes):
                self._store_plainly(address, bits, stride, None if is_whole else lane_mask(count, bits.type.lanes))
        elif self._shuffles(f, masks=count is not None or self.spacing > 1, to_store=True):
            start, picks, mask = self._run(address, bits.type.lanes, count)
            Access(self.dtype)._store_plainly(start, bits.shuffle(picks), None, mask)
        elif count is None:
            for lane, place in enumerate(spaced(address, stride, bits.type.lanes)):
                f.store(place, bits.lane(lane))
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
        f, lanes = address.function, stored.lanes
        mask = f.constant(1, stored.of("i1")) if count is None else lane_mask(count, lanes)
        if self.step == Step.CONTIGUOUS:
            return f"llvm.masked.{if_contiguous}.{stored.suffix}.p0", address, mask
        assert stride is not None
        addresses = address + stride.splat(lanes) * f.constant(range(lanes), stored.of("i64"))
        return f"llvm.masked.{if_strided}.{stored.suffix}.{addresses.type.suffix}", addresses, mask


def spaced(address: Value, stride: Value | float | None, count: int) -> list[Value]:
    """Addresses for single loads or stores, since gather and scatter are microcoded on many processors."""
    assert stride is not None
    return list(itertools.accumulate([address.function.as_value(stride)] * (count - 1), initial=address))


def _stream(address: Value, bits: Value) -> None:
    """In assembly, because LLVM may drop its own non-temporal hint without a word."""
    f, words = address.function, Type("i32", bits.type.nbytes // 4)
    value = f.emit(words, f"bitcast {bits} to {words}")
    instruction = "vmovntdq" if f.target.has("avx2") else "movntdq"
    for first in range(0, words.lanes, 4):
        piece, place = value.shuffle(range(first, first + 4)), address + 4 * first
        operands = f"ptr elementtype({piece.type}) {place.text}, {piece}"
        f.emit(VOID, f'call void asm sideeffect "{instruction} $1, $0", "=*m,x"({operands})')


def finish_streaming(f: Function) -> None:
    """Makes streaming stores visible to other threads. A kernel that makes any ends with this."""
    if f.target.streams:
        f.call("llvm.x86.sse.sfence", VOID)


def prefetch(address: Value, level: int = 2, to_write: bool = False) -> None:
    """Any address will do, valid or not. Streams go to L2, which can wait for far more lines at a time than L1."""
    f = address.function
    f.call("llvm.prefetch.p0", VOID, address, *(f.constant(n, I32) for n in (to_write, 4 - level, 1)))


def prefetch_vectors(address: Value, nbytes: int, level: int = 2, to_write: bool = False) -> None:
    for offset in range(0, nbytes, CACHE_LINE):
        prefetch(address + offset, level, to_write)


def is_beyond_cache(*views: View) -> bool:
    return sum(view.nbytes for view in views) > STREAMING_BYTES


def suits_streaming(view: View, axis: int) -> bool:
    """Whether the rows along `axis` can be streamed nearly whole. Mixing both kinds of store in one line is slow."""
    row_bytes = view.sizes[axis] * view.dtype.itemsize
    return row_bytes >= 32 * CACHE_LINE or row_bytes % CACHE_LINE == 0


def strided_slow_paths(views: Sequence[View]) -> list[str]:
    return [
        f"{view.buffer.name} is reached element by element: its stride along the vectors is {view.strides[-1]}"
        for view in views
        if Access.along(view, -1).step == Step.STRIDED
    ]


def vectors(f: Function, length: Value, lanes: int, unroll: int = 1) -> Iterator[tuple[list[Value], Value | None]]:
    """Walks a row. Yields where `unroll` whole vectors start, then where one starts and how many elements are left."""
    whole = length - length % (lanes * unroll)
    for first in f.range(0, whole, lanes * unroll):
        yield [first + number * lanes for number in range(unroll)], None
    for first in f.range(whole, length, lanes):
        yield [first], length - first
