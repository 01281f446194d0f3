"""A short, seeded run of the readers that `make fuzz` gives minutes."""

import pytest

from tests.support.fuzzing import READERS

INPUTS_PER_CASE = 60


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_or_refused(request, rng, tmp_path, name):
    make_seeds, read = READERS[name]
    seeds = list(make_seeds())
    count = INPUTS_PER_CASE * request.config.option.cases
    lowered = 0
    for _ in range(count):
        data = bytearray(seeds[rng.integers(len(seeds))])
        digits = [index for index, byte in enumerate(data) if name != "model" or chr(byte).isdigit()]
        for index in rng.choice(digits, rng.integers(1, 4)):
            data[index] = rng.choice(list(b"0129-.e" if name == "model" else b"\0\1\2\7\x80\xff"))
        try:
            lowered += bool(read(bytes(data), tmp_path))
        except Exception as error:
            pytest.fail(f"{error!r} for {bytes(data)!r}")
    # A reader that refused everything, or accepted everything, would otherwise pass.
    assert count / 20 < lowered < count
