"""Random bits by Philox 4x32-10, from Salmon, Moraes, Dror and Shaw: Parallel random numbers, as easy as 1, 2, 3."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anydml.core.enums import RandomGeneratorType, TensorDataType
from anydml.core.layout import ceil_div, packed_strides
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import to_unsigned_tuple
from anydml.ir.expr import UINT32, UINT64, Expr, cast, constant, parameter
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.movement.base import right_aligned
from anydml.schema import rules
from anydml.schema.fields import Input, OptionalOutput, Output
from anydml.schema.operator import Application, Basis, Errors, Operator

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
WORDS = 4  # of a counter, and of a block of output


@dataclass(frozen=True, kw_only=True)
class RandomGenerator(Operator, value=132, since="3_0"):
    """Generates uniform random bits, which depend only on the state: a counter of four words, then a key of two.

    In the output state, the counter has advanced past the numbers that were drawn.
    """

    InputStateTensor: Input
    OutputTensor: Output
    OutputStateTensor: OptionalOutput = None
    Type: RandomGeneratorType = RandomGeneratorType.PHILOX_4X32_10

    data_types = (TensorDataType.UINT32,)
    basis = Basis.INFERRED
    caveat = "The order of words is TensorFlow's: least significant first, and four elements to each count."

    @classmethod
    def describe(
        cls, input_state: TensorDesc, *, sizes: Sequence[int], type: RandomGeneratorType | str = "philox_4x32_10"
    ) -> Application:
        output, state = TensorDesc("uint32", to_unsigned_tuple(sizes, "sizes")), packed_like(input_state)
        return Application(cls.from_arguments(input_state=input_state, output=output, output_state=state, type=type))

    def check(self, strict: bool) -> Errors:
        sizes = right_aligned([6], len(self.InputStateTensor.Sizes))
        yield from rules.has_sizes(self, "InputStateTensor", sizes, "It is a counter of four words and a key of two.")
        yield from rules.same_sizes(self, "InputStateTensor", "OutputStateTensor")

    def lower(self, p: Program) -> None:
        state, target = p.view(self.InputStateTensor).with_rank(1), p.view(self.OutputTensor)
        blocks = ceil_div(target.count, WORDS)
        flat = target
        while len(flat.sizes) > 1 and flat.can_merge(0):
            flat = flat.merge(0)
        if len(flat.sizes) > 1:
            flat = temporary("random bits", UINT32, (target.count,))
        with p.loop((blocks,)) as k:
            for number, word in enumerate(_philox(*_advanced(k, state, cast(k.index(0), UINT64)))):
                if target.count % WORDS:
                    k.scatter(flat, [k.index(0) * WORDS + number], word)
                else:
                    k.store(flat[number::WORDS], word)
        if flat.buffer is not target.buffer:
            p.copy(replace(flat, sizes=target.sizes, strides=packed_strides(target.sizes)), target)
        if self.OutputStateTensor:
            with p.loop((1,)) as k:
                counter, key = _advanced(k, state, parameter(blocks, UINT64))
                for number, word in enumerate(counter + key):
                    k.store(p.view(self.OutputStateTensor).with_rank(1)[number : number + 1], word)


def _advanced(k: LoopBuilder, state: View, steps: Expr) -> tuple[list[Expr], list[Expr]]:
    """Loads the state, and returns its 128-bit counter advanced by `steps`, and its key."""
    words = [k.load(state[number : number + 1]) for number in range(6)]
    low, high = (cast(words[n], UINT64) | cast(words[n + 1], UINT64) << 32 for n in (0, 2))
    low += steps
    high += cast(low < steps, UINT64)
    return [*_halves(low), *_halves(high)], words[WORDS:]


def _halves(value: Expr) -> tuple[Expr, Expr]:
    """The low 32 bits of a 64-bit value, and then the high 32 bits."""
    return cast(value, UINT32), cast(value >> 32, UINT32)


def _philox(counter: list[Expr], key: list[Expr]) -> list[Expr]:
    multipliers = [constant(multiplier, UINT64) for multiplier in MULTIPLIERS]  # so a compiler sees 32-bit factors
    for _ in range(ROUNDS):
        (low0, high0), (low1, high1) = (_halves(cast(counter[2 * n], UINT64) * multipliers[n]) for n in (0, 1))
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [word + constant(step, UINT32) for word, step in zip(key, KEY_STEPS, strict=True)]
    return counter
