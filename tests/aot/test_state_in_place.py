"""State that an exported model updates in place gives what two copies of it would."""

import sys

import numpy as np
import pytest

import anydml as dml
from anydml.aot import object_file
from tests.support.exported import Exported

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests link for Linux")


def test_a_large_state_with_a_small_change_is_not_copied(tmp_path, monkeypatch):
    graph = dml.Graph()
    x, slot = graph.input("x", dml.TensorDesc("int32", (1, 4))), graph.input("slot", dml.TensorDesc("int32", (1, 4)))
    ring, table, queue = (graph.input(name, dml.TensorDesc("int32", (3, 4))) for name in ("ring", "table", "queue"))
    outputs = {
        "new ring": (new_ring := dml.scatter_elements(ring, slot, x, axis=0)),
        "new table": (new_table := dml.join([table[:2], x], axis=0)),
        "new queue": dml.join([x, queue[:2]], axis=0),  # It is read after it is first written.
        "y": new_ring + 10 * new_table + 100 * queue,
    }
    chosen = []
    choose = object_file.with_state_in_place
    monkeypatch.setattr(object_file, "with_state_in_place", lambda *given: chosen.append(choose(*given)) or chosen[0])
    model = Exported(graph, outputs, tmp_path, {f"new {name}": name for name in ("ring", "table", "queue")})
    plans, in_place = chosen[0]
    assert [pair.input for pair in in_place] == ["ring", "table"]
    assert not any(view.buffer.name in ("ring", "table") for step in plans[0].steps for view in step.reads)

    for _ in range(2):
        ring, table, queue = np.zeros((3, 3, 4), np.int32)
        for step in range(5):
            values = np.arange(4, dtype=np.int32)[None] + step
            ring[step % 3] = table[2] = values
            result = model(values, np.full((1, 4), step % 3, np.int32))["y"]
            np.testing.assert_array_equal(result, ring + 10 * table + 100 * queue)
            queue = np.vstack([values, queue[:2]])
        model.reset()
