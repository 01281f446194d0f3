"""All the inline PTX: what Triton has no words for. Each function also has a portable form in plain Triton.

Arguments are tensors with one element for each thread, unless a function says otherwise.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.view import temporary

WORD = np.dtype(np.int32)
LOW_HALVES, HIGH_HALVES = 0x5410, 0x7632  # selectors for `pick_halves`

_CONSTRAINTS = {"int32": "r", "float32": "f", "float64": "d"}


def _ptx(k: Builder, hint: str, text: str, results: Sequence[DType], kinds: str, *arguments: str) -> list[str]:
    """`kinds` has a constraint letter for each argument. Nothing is marked pure, so Triton keeps the order."""
    constraints = ",".join([*(f"={_CONSTRAINTS[dtype.name]}" for dtype in results), *kinds])
    types = ", ".join(map(type_name, results))
    call = f'tl.inline_asm_elementwise("{text}", "{constraints}", [{", ".join(arguments)}], ({types}), False, 1)'
    return k.let_several(hint, len(results), call)


def exp2(k: Builder, x: str) -> str:
    """Within 2 ULP, and zero in place of a subnormal number. For tensors of any shape."""
    if not k.target.has_ptx:
        return k.let("exp2", f"tl.exp2({x})")
    return _ptx(k, "exp2", "ex2.approx.ftz.f32 $0, $1;", [FLOAT32], "f", x)[0]


def reciprocal(k: Builder, x: str) -> str:
    """Within 1 ULP, and zero in place of a subnormal number. For tensors of any shape."""
    if not k.target.has_ptx:
        return k.let("reciprocal", f"1 / ({x})")
    return _ptx(k, "reciprocal", "rcp.approx.ftz.f32 $0, $1;", [FLOAT32], "f", x)[0]


def prefetch(k: Builder, address: str, mask: str) -> None:
    """Starts to bring memory into the L2 cache. The portable form does nothing."""
    if k.target.has_ptx:
        _ptx(k, "unused", "@$2 prefetch.global.L2 [$1];", [WORD], "lb", address, mask)


def pack_halves(k: Builder, high: str, low: str) -> str:
    """Rounds two float32 numbers to float16, into one word. It takes a third of the time of one plain conversion."""
    if k.target.has_ptx:
        return _ptx(k, "halves", "cvt.rn.f16x2.f32 $0, $1, $2;", [WORD], "ff", high, low)[0]
    high, low = (f"{x}.to(tl.float16).to(tl.uint16, bitcast=True).to(tl.int32)" for x in (high, low))
    return k.let("halves", f"{high} << 16 | {low}")


def pick_halves(k: Builder, first: str, second: str, selector: str) -> str:
    """One word from the low halves of two, or from their high halves."""
    if k.target.has_ptx:
        return _ptx(k, "halves", "prmt.b32 $0, $1, $2, $3;", [WORD], "rrr", first, second, selector)[0]
    shift = k.let("shift", f"tl.where({selector} == {HIGH_HALVES}, 16, 0)")
    return k.let("halves", f"({first} >> {shift}) & 0xFFFF | ({second} >> {shift}) << 16")


def warp_product(k: Builder, a: Sequence[str], b: Sequence[str], c: Sequence[str]) -> list[str]:
    """Each warp adds a 16 x 16 by 16 x 8 product of float16 to c, in float32.

    Thread 4g + t holds columns 4t to 4t + 3 of A's row g in the words a[0] and a[2], and of row g + 8 in a[1] and
    a[3]. In b it holds those rows of B's column g. In c it holds columns 2t and 2t + 1 of row g, then of row g + 8.
    """
    if k.target.has_ptx:
        operands = "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
        text = f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {operands}"
        return _ptx(k, "product", text, [FLOAT32] * 4, "rrrrrrffff", *a, *b, *c)

    def unpacked(first: str, second: str, shape: Sequence[int]) -> str:
        words = k.let("words", f"tl.join({first}, {second})")
        halves = f"tl.join({words}, {words} >> 16).to(tl.int16).to(tl.float16, bitcast=True)"
        return k.let("matrix", f"tl.reshape({halves}.to(tl.float32), {shape})")

    columns, results = unpacked(b[0], b[1], [k.warps, 1, 8, 16]), []
    for half in 0, 1:
        products = f"tl.sum({unpacked(a[half], a[half + 2], [k.warps, 8, 1, 16])} * {columns}, 3)"
        results += k.let_several("product", 2, f"tl.split(tl.reshape({products}, [{k.threads}, 2]))")
    return [k.let("product", f"{old} + {new}") for old, new in zip(c, results, strict=True)]


def send_word(k: Builder, address: str, word: str, mask: str) -> None:
    """A store that other programs may read while it is made."""
    if k.target.has_ptx:
        _ptx(k, "unused", "@$3 st.relaxed.gpu.global.b32 [$1], $2;", [WORD], "lrb", address, word, mask)
    else:
        k.line(f'tl.atomic_xchg({address}, {word}, mask={mask}, sem="relaxed")')


def wait_for_words(k: Builder, address: str, offsets: Sequence[int], tag: str, patience: str) -> tuple[list[str], str]:
    """Reads four words at each offset, again and again until the last bit of each is `tag`, and clears that bit.

    It gives up after `patience` tries. Returns the words and the tries that are left, which are none if it gave up.
    """
    count = 4 * len(offsets)
    if not k.target.has_ptx:
        words = [k.let("word", f"tl.zeros([{k.threads}], tl.int32)") for _ in range(count)]
        stale, left = k.let("stale", "1"), k.let("left", f"tl.min({patience})")
        with k.block(f"while ({stale} != 0) & ({left} > 0)"):
            for word, offset in zip(words, (offset + i for offset in offsets for i in range(4)), strict=True):
                k.line(f"{word} = tl.load({address} + {offset}, volatile=True) ^ {tag}")
            k.line(f"{stale} = tl.max(({' | '.join(words)}) & 1)")
            k.line(f"{left} -= {stale}")
        return words, k.let("left", f"tl.full([{k.threads}], {left}, tl.int32)")
    left, source, expected, limit = (f"${count + number}" for number in range(4))
    lines = [".reg .pred again; .reg .b32 stale;", f"mov.b32 {left}, {limit};", "READ:", "mov.b32 stale, 0;"]
    for number, offset in enumerate(offsets):
        vector = ", ".join(f"${4 * number + i}" for i in range(4))
        lines.append(f"ld.relaxed.gpu.global.v4.b32 {{{vector}}}, [{source} + {4 * offset}];")
    lines += [f"xor.b32 ${word}, ${word}, {expected}; or.b32 stale, stale, ${word};" for word in range(count)]
    lines += ["and.b32 stale, stale, 1;", "setp.ne.s32 again, stale, 0;", "vote.sync.any.pred again, again, -1;"]
    lines += [f"setp.gt.and.s32 again, {left}, 0, again;", f"@again sub.s32 {left}, {left}, 1;", "@again bra.uni READ;"]
    *words, left = _ptx(k, "word", f"{{ {' '.join(lines)} }}", [WORD] * (count + 1), "lrr", address, tag, patience)
    return words, left


class SharedMemory:
    """An array that a program's threads index freely. The portable form is a part of a temporary buffer."""

    def __init__(self, k: Builder, dtype: DType, size: int) -> None:
        self._k, self._dtype, self._bits = k, dtype, f"b{8 * dtype.itemsize}"
        if k.target.has_ptx:
            text = f"{{ .shared .align 16 .{self._bits} array[{size}]; mov.u32 $0, array; }}"
            (self._base,) = _ptx(k, "shared", text, [WORD], "")
        else:
            pointer = k.output(temporary("shared memory", dtype, (k.programs, size)), "shared")
            self._base = k.let("shared", f"{pointer} + {k.program}.to(tl.int64) * {size}")

    def locate(self, index: str) -> str:
        """The place of an element, for the methods below. They add constant offsets to it at no cost."""
        step = self._dtype.itemsize if self._k.target.has_ptx else 1
        return self._k.let("place", f"{self._base} + ({index}).to(tl.int32) * {step}")

    def store(self, place: str, offset: int, value: str) -> None:
        if self._k.target.has_ptx:
            text = f"st.shared.{self._bits} [$1 + {offset * self._dtype.itemsize}], $2;"
            _ptx(self._k, "unused", text, [WORD], "r" + _CONSTRAINTS[self._dtype.name], place, value)
        else:
            self._k.store(f"{place} + {offset}", value)

    def load(self, place: str, offset: int = 0, count: int = 1) -> list[str]:
        """Reads `count` neighbours, whose first must lie at a multiple of it."""
        if not self._k.target.has_ptx:
            return [self._k.load(f"{place} + {offset + i}", self._dtype) for i in range(count)]
        results = ", ".join(f"${i}" for i in range(count))
        kind = f"v{count}.{self._bits}" if count > 1 else self._bits
        text = f"ld.shared.{kind} {{{results}}}, [${count} + {offset * self._dtype.itemsize}];"
        return _ptx(self._k, "shared", text, [self._dtype] * count, "r", place)
