"""Small layers whose weights are not constants, where packing them could cost more than all the rest."""

import anydml as dml
from tests.support.accuracy import assert_close
from tests.support.guarded import dispatch
from tests.support.recurrent import expected_outputs, make_case


def explained(rng, steps, batch):
    """Checks the results too."""
    desc, inputs = make_case(rng, (steps, batch, 64, 64), "forward", absent=["SequenceLengthsTensor"])
    op = dml.Device("cpu", threads=2).compile(desc)
    expected, error = expected_outputs(desc, inputs)
    for name, actual in dispatch(op, desc, inputs, rng).items():
        assert_close(actual, expected[name], error, name)
    return op.explain()


def test_one_frame_is_not_packed(rng):
    assert "PackWeights" not in explained(rng, 1, 1)


def test_brief_work_stays_on_the_thread_that_packed(rng):
    assert "2 threads" not in explained(rng, 1, 4)
    assert "2 threads" in explained(rng, 50, 16)
