"""Moves the first lanes of a vector without a mask, in a piece for each bit of their count.

Before AVX-512, narrow elements have no masks, and AMD's masked stores are microcoded. The branches are well predicted,
since a loop's rows all have one length.
"""

from anydml.backends.cpu.codegen.values import Type, Value, concatenate


def load_first(address: Value, type: Type, count: Value) -> Value:
    """The other lanes are zero. `count` may be any number."""
    f = address.function
    loaded = f.variable(f.constant(0, type))
    for is_whole in f.either(count >= type.lanes):
        loaded.value = f.load(type, address) if is_whole else _load_pieces(address, type, count.maximum(0))
    return loaded.value


def _load_pieces(address: Value, type: Type, count: Value) -> Value:
    f = address.function
    tail = f.constant(0, Type(type.element, 1))
    while (lanes := tail.type.lanes) < type.lanes:
        joined = f.variable(concatenate([tail, tail.like(0)]))
        with f.when((count & lanes) > 0):
            piece = f.load(tail.type, address + (count & -2 * lanes) * (type.bits // 8))
            joined.value = concatenate([piece, tail])
        tail = joined.value
    return tail


def store_first(address: Value, vector: Value, count: Value) -> None:
    """`count` may be any number."""
    f = address.function
    for is_whole in f.either(count >= vector.type.lanes):
        if is_whole:
            f.store(address, vector)
        else:
            _store_pieces(address, vector, count.maximum(0))


def _store_pieces(address: Value, rest: Value, count: Value) -> None:
    f = address.function
    while lanes := rest.type.lanes // 2:
        half = f.variable(rest.shuffle(range(lanes)))
        with f.when((count & lanes) > 0):
            f.store(address + (count & -2 * lanes) * (rest.type.bits // 8), half.value)
            half.value = rest.shuffle(range(lanes, 2 * lanes))
        rest = half.value
