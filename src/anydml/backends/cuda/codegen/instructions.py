"""Inline PTX instructions, each with a portable form in plain Triton. `shared_memory` has those for shared memory.

Arguments are tensors with one element for each thread, unless a function says otherwise.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.target import WARP
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32

WORD = np.dtype(np.int32)
# Selectors for `pick_halves`.
LOW_HALVES = 0x5410
HIGH_HALVES = 0x7632

CONSTRAINTS = {"int32": "r", "int64": "l", "float32": "f", "float64": "d"}  # for registers of each type
_WIDEN = {"float16": "cvt.f32.f16 $0, x;", "bfloat16": "mov.b32 $0, {0, x};", "float32": "mov.b32 $0, x;"}


def ptx(k: Builder, hint: str, text: str, results: Sequence[DType], kinds: Iterable[str], *arguments: str) -> list[str]:
    """`kinds` has a constraint for each argument. Nothing is marked pure, so Triton keeps the order."""
    constraints = ",".join([*(f"={CONSTRAINTS[dtype.name]}" for dtype in results), *kinds])
    types = ", ".join(map(type_name, results))
    call = f'tl.inline_asm_elementwise("{text}", "{constraints}", [{", ".join(arguments)}], ({types}), False, 1)'
    return k.let_several(hint, len(results), call)


def exp2(k: Builder, x: str) -> str:
    """Within 2 ULP, and zero in place of a subnormal number. For tensors of any shape."""
    if not k.target.has_ptx:
        return k.let("exp2", f"tl.exp2({x})")
    text = "ex2.approx.ftz.f32 $0, $1;"
    if k.target.tensor_memory_columns:  # Triton pipelines the work between products there, and only if it is pure
        return k.let("exp2", f'tl.inline_asm_elementwise("{text}", "=f,f", [{x}], tl.float32, True, 1)')
    return ptx(k, "exp2", text, [FLOAT32], "f", x)[0]


def reciprocal(k: Builder, x: str) -> str:
    """Within 1 ULP, and zero in place of a subnormal number. For tensors of any shape."""
    if not k.target.has_ptx:
        return k.let("reciprocal", f"1 / ({x})")
    return ptx(k, "reciprocal", "rcp.approx.ftz.f32 $0, $1;", [FLOAT32], "f", x)[0]


def prefetch(k: Builder, address: str, mask: str) -> None:
    """Starts to bring memory into the L2 cache. The portable form does nothing."""
    if k.target.has_ptx:
        ptx(k, "unused", "@$2 prefetch.global.L2 [$1];", [WORD], "lb", address, mask)


def load_float(k: Builder, address: str, offset: int, dtype: DType, mask: str | None) -> str:
    """The element at a constant offset as float32, or zero if masked. Hundreds of `tl.load` are slow to compile."""
    if not k.target.has_ptx:
        return k.load(f"{address} + {offset}", dtype, mask)
    bits = f"b{8 * dtype.itemsize}"
    guard = f"mov.{bits} x, 0; @$2 " if mask else ""
    text = f"{{ .reg .{bits} x; {guard}ld.global.{bits} x, [$1 + {offset * dtype.itemsize}]; {_WIDEN[dtype.name]} }}"
    return ptx(k, "loaded", text, [FLOAT32], "lb" if mask else "l", address, *filter(None, [mask]))[0]


def load_floats(k: Builder, address: str, offset: int, count: int) -> list[str]:
    """An aligned vector of float32 at a constant offset."""
    if not k.target.has_ptx:
        return [k.load(f"{address} + {offset + i}", FLOAT32) for i in range(count)]
    results = ", ".join(f"${i}" for i in range(count))
    text = f"ld.global.v{count}.f32 {{{results}}}, [${count} + {4 * offset}];"
    return ptx(k, "loaded", text, [FLOAT32] * count, "l", address)


def load_halves(k: Builder, address: str, offset: int, mask: str | None, are_wanted: Sequence[str]) -> str:
    """An aligned word of two elements at a constant offset, or zero if masked. An unwanted half is undefined."""
    if not k.target.has_ptx:
        masks = (f"({mask}) & ({wanted})" if mask else wanted for wanted in are_wanted)
        halves = (f"tl.load({address} + {offset + i}, {own}, 0)" for i, own in enumerate(masks))
        low, high = (f"{half}.to(tl.uint16, bitcast=True).to(tl.int32)" for half in halves)
        return k.let("halves", f"{high} << 16 | {low}")
    text = f"{'mov.b32 x, 0; @$2 ' if mask else ''}ld.global.b32 x, [$1 + {2 * offset}]; mov.b32 $0, x;"
    return ptx(
        k, "halves", f"{{ .reg .b32 x; {text} }}", [WORD], "lb" if mask else "l", address, *filter(None, [mask])
    )[0]


def widened_half(k: Builder, word: str, dtype: DType, half: int) -> str:
    """The low (0) or the high (1) half of a word, as float32."""
    if not k.target.has_ptx:
        return k.let(
            "half", f"({word} >> {16 * half}).to(tl.int16).to({type_name(dtype)}, bitcast=True).to(tl.float32)"
        )
    text = f"{{ .reg .b16 x, y; mov.b32 {{{'y, x' if half else 'x, y'}}}, $1; {_WIDEN[dtype.name]} }}"
    return ptx(k, "half", text, [FLOAT32], "r", word)[0]


def masked_fma(k: Builder, weight: str, value: str, addend: str) -> str:
    """A multiply-add that a zero weight skips, even if the value is not finite."""
    if not k.target.has_ptx:
        return k.let("sum", f"tl.where({weight} != 0, tl.fma({weight}, {value}, {addend}), {addend})")
    text = "setp.neu.f32 p, $1, 0.0; mov.f32 x, $3; @p fma.rn.f32 x, $1, $2, x; mov.f32 $0, x;"
    return ptx(k, "sum", f"{{ .reg .pred p; .reg .f32 x; {text} }}", [FLOAT32], "fff", weight, value, addend)[0]


def ptx_type(half: str) -> str:
    """PTX's name for float16 or bfloat16."""
    return half.replace("loat", "")


def pack_halves(k: Builder, high: str, low: str, half: str = "float16") -> str:
    """Rounds two float32 numbers into one word. It takes a third of the time of one plain conversion."""
    if k.target.has_ptx:
        return ptx(k, "halves", f"cvt.rn.{ptx_type(half)}x2.f32 $0, $1, $2;", [WORD], "ff", high, low)[0]
    high, low = (f"{x}.to(tl.{half}).to(tl.uint16, bitcast=True).to(tl.int32)" for x in (high, low))
    return k.let("halves", f"{high} << 16 | {low}")


def rounded_in_pairs(k: Builder, x: str, half: str) -> str:
    """Rounds a float32 tile to float16 or bfloat16, for accumulators that come straight from the tensor cores.

    If the assembler of Triton 3.6 has to pair single conversions itself, it makes each product wait for the one before.
    """
    if not k.target.has_ptx:
        return k.let("halves", f"{x}.to(tl.{half})")
    text = f"cvt.rn.{ptx_type(half)}x2.f32 $0, $2, $1;"
    return k.let("halves", f'tl.inline_asm_elementwise("{text}", "=r,f,f", [{x}], tl.{half}, True, 2)')


def pick_halves(k: Builder, first: str, second: str, selector: str) -> str:
    """Packs the low halves of two words, or their high halves, into one word."""
    if k.target.has_ptx:
        return ptx(k, "halves", "prmt.b32 $0, $1, $2, $3;", [WORD], "rrr", first, second, selector)[0]
    shift = k.let("shift", f"tl.where({selector} == {HIGH_HALVES}, 16, 0)")
    return k.let("halves", f"({first} >> {shift}) & 0xFFFF | ({second} >> {shift}) << 16")


def larger_word(k: Builder, first: str, second: str) -> str:
    """The larger magnitude of two words whose top bit is a sign. As float32, their absolute values are free."""
    if k.target.has_ptx:
        text = "{ .reg .f32 x, y; abs.f32 x, $1; abs.f32 y, $2; max.NaN.f32 $0, x, y; }"
        return ptx(k, "larger", text, [WORD], "rr", first, second)[0]
    return k.let("larger", f"tl.maximum({first} & 0x7FFFFFFF, {second} & 0x7FFFFFFF)")


def shuffle(k: Builder, word: str, lane: str) -> str:
    """The value of `word` in another lane of the warp."""
    lane = k.let("lane", f"({lane}).to(tl.int32)")
    if k.target.has_ptx:
        return ptx(k, "word", "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", [WORD], "rr", word, lane)[0]
    return k.let("word", f"tl.gather({word}, tl.arange(0, {k.threads}) // {WARP} * {WARP} + {lane}, 0)")


def largest_in_warp(k: Builder, word: str) -> str:
    """The maximum of a signed word over the warp, in all its threads."""
    if k.target.has_ptx:
        return ptx(k, "largest", "redux.sync.max.s32 $0, $1, -1;", [WORD], "r", word)[0]
    largest = f"tl.max(tl.reshape({word}, [{k.warps}, {WARP}]), 1, keep_dims=True)"
    return k.let("largest", f"tl.reshape(tl.broadcast_to({largest}, [{k.warps}, {WARP}]), [{k.threads}])")


class WarpVote:
    """Reduces a condition to a scalar, to branch on. All warps of a program must come to the same result.

    Triton's own reduction would take two barriers. So the result passes through a register that Triton never sees.
    """

    def __init__(self, k: Builder) -> None:
        self._k = k
        self._name = k.name("vote")
        if k.target.has_ptx:
            ptx(k, "unused", f".reg .pred {self._name};", [WORD], "")

    def any(self, condition: str) -> str:
        k = self._k
        if not k.target.has_ptx:
            return k.let("any", f"tl.max(({condition}).to(tl.int32)) != 0")
        ptx(k, "unused", f"vote.sync.any.pred {self._name}, $1, -1;", [WORD], "b", condition)
        return k.let("any", f"{ptx(k, 'vote', f'selp.s32 $0, 1, 0, {self._name};', [WORD], '')[0]} != 0")


def warp_mma(k: Builder, a: Sequence[str], b: Sequence[str], c: Sequence[str]) -> list[str]:
    """Each warp adds a 16 x 16 by 16 x 8 product of float16 to c, in float32.

    Thread 4g + t holds columns 4t to 4t + 3 of A's row g in the words a[0] and a[2], and of row g + 8 in a[1] and
    a[3]. In b it holds those rows of B's column g. In c it holds columns 2t and 2t + 1 of row g, then of row g + 8.
    """
    if k.target.has_ptx:
        operands = "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
        text = f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {operands}"
        return ptx(k, "product", text, [FLOAT32] * 4, "rrrrrrffff", *a, *b, *c)

    def unpacked(first: str, second: str, shape: Sequence[int]) -> str:
        words = k.let("words", f"tl.join({first}, {second})")
        halves = f"tl.join({words}, {words} >> 16).to(tl.int16).to(tl.float16, bitcast=True)"
        return k.let("matrix", f"tl.reshape({halves}.to(tl.float32), {shape})")

    columns = unpacked(b[0], b[1], [k.warps, 1, 8, 16])
    results = []
    for half in 0, 1:
        products = f"tl.sum({unpacked(a[half], a[half + 2], [k.warps, 8, 1, 16])} * {columns}, 3)"
        results += k.let_several("product", 2, f"tl.split(tl.reshape({products}, [{k.threads}, 2]))")
    return [k.let("product", f"{old} + {new}") for old, new in zip(c, results, strict=True)]


def send_word(k: Builder, address: str, is_shared: bool, word: str, mask: str) -> None:
    """A relaxed store to global or distributed shared memory, which other programs may be polling."""
    if k.target.has_ptx:
        text = f"@$3 st.relaxed.{'cluster' if is_shared else 'gpu.global'}.b32 [$1], $2;"
        ptx(k, "unused", text, [WORD], "lrb", address, word, mask)
    else:
        k.line(f'tl.atomic_xchg({address}, {word}, mask={mask}, sem="relaxed")')


def poll_words(
    k: Builder, address: str, is_shared: bool, offsets: Sequence[int], tag: str, max_polls: str
) -> tuple[list[str], str]:
    """Polls four words at each offset until the lowest bit of each is `tag`, and clears that bit.

    Returns the words and the number of polls left out of `max_polls`, which is zero after a timeout.
    """
    if not k.target.has_ptx:
        reads = [f"tl.load({address} + {offset + i}, volatile=True) ^ {tag}" for offset in offsets for i in range(4)]
        words = [k.let("word", read) for read in reads]
        left = k.let("left", f"tl.min({max_polls})")
        with k.block(f"while (tl.max(({' | '.join(words)}) & 1) != 0) & ({left} > 0)"):
            k.line(f"{', '.join(words)}, {left} = {', '.join(reads)}, {left} - 1")
        return words, k.let("left", f"tl.full([{k.threads}], {left}, tl.int32)")
    count = 4 * len(offsets)
    space = "cluster.shared" if is_shared else "gpu.global"
    left, source, expected, limit = (f"${count + number}" for number in range(4))
    lines = [".reg .pred again; .reg .b32 stale;", f"mov.b32 {left}, {limit};", "READ: mov.b32 stale, 0;"]
    for number, offset in enumerate(offsets):
        vector = ", ".join(f"${4 * number + i}" for i in range(4))
        lines.append(f"ld.relaxed.{space}.v4.b32 {{{vector}}}, [{source} + {4 * offset}];")
    lines += [f"xor.b32 ${word}, ${word}, {expected}; or.b32 stale, stale, ${word};" for word in range(count)]
    lines += ["and.b32 stale, stale, 1;", "setp.ne.s32 again, stale, 0;", "vote.sync.any.pred again, again, -1;"]
    lines += [f"setp.gt.and.s32 again, {left}, 0, again;", f"@again sub.s32 {left}, {left}, 1;", "@again bra.uni READ;"]
    text = f"{{ {' '.join(lines)} }}"
    kinds = "rrr" if is_shared else "lrr"
    *words, left = ptx(k, "word", text, [WORD] * (count + 1), kinds, address, tag, max_polls)
    return words, left
