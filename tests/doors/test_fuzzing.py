"""A short, seeded run of the readers that `make fuzz` gives minutes."""

import pytest
from support.fuzzing import READERS

TURNS_PER_CASE = 60


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_or_refused(request, rng, tmp_path, name):
    make_seeds, read = READERS[name]
    seeds = list(make_seeds())
    for _ in range(TURNS_PER_CASE * request.config.option.cases):
        data = bytearray(seeds[rng.integers(len(seeds))])
        digits = [place for place, byte in enumerate(data) if name != "model" or chr(byte).isdigit()]
        for place in rng.choice(digits, rng.integers(1, 4)):
            data[place] = rng.choice(list(b"0129-.e" if name == "model" else b"\0\1\2\7\x80\xff"))
        try:
            read(bytes(data), tmp_path)
        except Exception as error:
            pytest.fail(f"{error!r} for {bytes(data)!r}")
