"""The ways in which a recurrence can run on a GPU, each reached by a small layer on a pretended GPU."""

import dataclasses
import os

import pytest
import torch

from anydml.backends.cuda.products import hi_lo_split
from anydml.backends.cuda.recurrence import partition, shared_partition, single_step
from anydml.backends.cuda.recurrence.partition import Scope
from tests.support.accuracy import assert_close
from tests.support.guarded import dispatch
from tests.support.recurrent import expected_outputs, make_case
from tests.support.training import gru_and_formula, gru_case, run_host_tensors_on

# The GPU's multiprocessors, the batch, the hidden size, and what `explain` then says.
PATHS = {
    "one CTA": (2, 3, 20, Scope.CTA),
    "one CTA, four rows at a time": (2, 7, 20, Scope.CTA),
    "cluster": (132, 3, 70, Scope.CLUSTER),
    "grid": (5, 3, 70, Scope.GRID),
    "grid, several tiles each": (1, 11, 36, Scope.GRID),
    "per step": (1, 3, 70, "a launch for each step"),
    "per step, many rows": (1, 35, 70, "a launch for each step"),
}

FEW_ROWS = ["one CTA", "cluster", "grid"]
IS_INTERPRETED = bool(os.environ.get("TRITON_INTERPRET"))


def chosen(is_interpreted, *values):
    is_skipped = IS_INTERPRETED and not is_interpreted
    return pytest.param(*values, marks=pytest.mark.skipif(is_skipped, reason="too slow without a GPU"))


def on_paths(*interpreted, among=PATHS):
    return pytest.mark.parametrize("path", [chosen(name in interpreted, name) for name in among], indirect=True)


class Path:
    def __init__(self, gpu, rng, name, monkeypatch=None):
        self.gpu, self.rng, self.name, self._monkeypatch = gpu, rng, name, monkeypatch
        _, self.batch, self.hidden, self.words = PATHS[name]

    def case(self, steps=3, *arguments, **options):
        return make_case(self.rng, (steps, self.batch, 9, self.hidden), *arguments, **options)

    def run(self, desc, inputs):
        op = self.gpu.compile(desc)
        assert self.words in op.explain()
        return dispatch(op, desc, inputs)

    def check(self, desc, inputs, error=None):
        outputs, (expected, usual_error) = self.run(desc, inputs), expected_outputs(desc, inputs)
        for name, actual in outputs.items():
            assert_close(actual, expected[name], usual_error if error is None else error, name)
        return outputs

    def gradients(self, steps, dtype=torch.float32, lengths=None, weigh=lambda outputs: outputs, **options):
        """The results and gradients of the PyTorch module, and those of its formula."""
        torch.manual_seed(0)
        explanations = run_host_tensors_on(self.gpu, self._monkeypatch)
        results = gru_and_formula(*gru_case(steps, self.batch, 9, self.hidden, dtype, **options), lengths, weigh)
        assert self.words in explanations[-1]
        return results


def take_path(request, gpu, rng, monkeypatch):
    """The body of the fixture `path`."""
    target = dataclasses.replace(gpu.memory.target, multiprocessors=PATHS[request.param][0])
    if request.param == "cluster" and not target.clusters(5):
        pytest.skip("needs a GPU that has clusters")
    monkeypatch.setattr(gpu.memory, "target", target)
    monkeypatch.setattr(partition, "SINGLE_CTA_GROUPS", 2)  # so that small layers take every path
    monkeypatch.setattr(single_step, "choose_tile", lambda *_: None)  # these two have tests of their own
    monkeypatch.setattr(shared_partition, "UNIT_GROUPS", ())
    if not target.has_ptx:  # each idle program takes the interpreter time
        monkeypatch.setattr(hi_lo_split, "STRIPS", 2)
    return Path(gpu, rng, request.param, monkeypatch)
