from anydml.symbolic import Replayer, items_of, opaque_result


def test_the_items_of_an_opaque_result_are_replayed():
    tables = opaque_result(lambda n: [list(range(n)), "x" * n])
    replayer = Replayer()
    for n in 2, 3, 5:
        assert replayer.call(lambda n: items_of(tables(n), 2), [n]) == [list(range(n)), "x" * n]
    assert replayer.record_count == 1
