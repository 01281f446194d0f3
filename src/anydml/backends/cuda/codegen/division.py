"""Division by a run-time size, as a multiplication by its reciprocal (Granlund and Montgomery's method).

That is what a compiler does for a constant divisor, so one kernel can serve many sizes at little cost.
"""

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.core.layout import ceil_div

INDEX_BITS = 31
LARGEST_SMALL_SIZE = 8


def is_worth_a_constant(number: int) -> bool:
    """Whether a size or a stride is small or a power of two. Those are few, and make the cheapest arithmetic."""
    return abs(number) <= LARGEST_SMALL_SIZE or number & (number - 1) == 0


def reciprocal_of(size: int) -> tuple[int, int]:
    """A 32-bit factor and a shift, for which `index * factor >> shift` is `index // size` below 2^31."""
    shift = INDEX_BITS + (size - 1).bit_length()
    return ceil_div(1 << shift, size), shift


def divide_program(k: Builder, program: str, count: int) -> tuple[str, str]:
    """The quotient and the remainder of a program's number. The code knows nothing of `count`, which may be 1."""
    factor, shift = (k.unsigned(number, "reciprocal") for number in reciprocal_of(count))
    wide = f"tl.cast({program}, tl.uint32).to(tl.uint64)"
    quotient = k.let("position", f"({wide} * {factor} >> {shift}).to({type_name(k.index_type)})")
    return quotient, k.let("position", f"{program} - {quotient} * {k.count(count)}")


class Divisor:
    """The code knows of `size` only its factor `vector`, unless it `is_worth_a_constant`.

    With 64-bit indices any size is a constant, since their product with the reciprocal would need 128 bits.
    """

    def __init__(self, k: Builder, size: int, vector: int = 1) -> None:
        self._k, self._vector = k, vector
        if k.index_type.itemsize > 4 or is_worth_a_constant(size):
            self._size, self._reciprocal = str(size), []
        else:
            self._size = k.stride(size, vector)
            factor, shift = reciprocal_of(size // vector)
            self._reciprocal = [k.unsigned(n, "reciprocal") for n in (factor, shift - 32 if vector == 1 else shift)]

    def divide(self, index: str) -> tuple[str, str]:
        """The quotient and the remainder of an index that is not negative."""
        if not self._reciprocal:
            return f"({index} // {self._size})", f"({index} % {self._size})"
        factor, shift = self._reciprocal
        unsigned = f"tl.cast({index}, tl.uint32)"
        if self._vector == 1:
            product = f"tl.umulhi({unsigned}, {factor})"
        else:
            # With the known factor divided out first, Triton sees that a whole vector has one quotient. It would lose
            # sight of that in `umulhi`.
            product = f"({unsigned} // {self._vector}).to(tl.uint64) * {factor}"
        quotient = self._k.let("quotient", f"({product} >> {shift}).to(tl.int32)")
        return quotient, f"({index} - {quotient} * {self._size})"


class Divisors:
    """Gives equal sizes one `Divisor`, so that the compiler computes a quotient once for all the views."""

    def __init__(self, k: Builder) -> None:
        self._k = k
        self._made: list[tuple[int, int, Divisor]] = []

    def of(self, size: int, vector: int) -> Divisor:
        for earlier_size, earlier_vector, divisor in self._made:
            if earlier_vector == vector and earlier_size == size:
                return divisor
        self._made.append((size, vector, divisor := Divisor(self._k, size, vector)))
        return divisor
