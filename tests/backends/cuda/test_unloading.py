"""Unloading on a real GPU. Each case has its own process, since running an unloaded kernel would end the context."""

import gc
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import anydml as dml
from anydml import ops

RECENT = 2
CASES = ["queued_work", "a_graph_that_outlives_its_operator", "a_capture_in_another_thread"]


@pytest.mark.parametrize("case", CASES)
def test_unloading_spares(cuda, case):
    result = subprocess.run([sys.executable, "-P", __file__, case], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr[-3000:]


class Rig:
    """Counts the modules that are loaded."""

    def __init__(self):
        from anydml.backends.cuda import driver, gpu
        from anydml.ir import expr

        gpu.RECENT_KERNELS = RECENT
        expr._is_special = lambda value: True  # Every number in a formula then becomes a constant.
        self.device, self.loads, self.unloads = dml.Device("cuda"), [], []
        self.x, self.y = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
        self._factors, cuda = itertools.count(100), driver._library()
        load, unload = cuda.cuModuleLoadData, cuda.cuModuleUnload
        cuda.cuModuleLoadData = lambda *arguments: self.loads.append(load(*arguments))
        cuda.cuModuleUnload = lambda module: self.unloads.append(unload(module))

    def new_operator(self):
        """With a kernel of its own, since a formula's constant is part of the code."""
        tensor, factor = dml.TensorDesc("float32", (1000,)), next(self._factors)
        desc = ops.ActivationLinear(InputTensor=tensor, OutputTensor=tensor, Alpha=factor, Beta=0)
        return self.device.compile(desc), factor

    def new_dispatch(self, binds):
        """A factor, and a function that sets y to x times that. Nothing else holds its operator."""
        op, factor = self.new_operator()
        run = op.bind(InputTensor=self.x, OutputTensor=self.y) if binds else None
        return factor, run or (lambda: op(InputTensor=self.x, OutputTensor=self.y))

    def load_many(self):
        for _ in range(RECENT + 4):
            self.new_operator()
            gc.collect()

    def assert_few_are_loaded(self, kept=0):
        torch.cuda.synchronize()
        self.load_many()
        assert self.unloads and len(self.loads) - len(self.unloads) <= RECENT + 4 + kept, (self.loads, self.unloads)


def queued_work(rig):
    for binds, stream in (False, torch.cuda.default_stream()), (True, torch.cuda.Stream()):
        factor, run = rig.new_dispatch(binds)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(4_000_000_000)
            run(), run()
        del run
        rig.load_many()
        torch.cuda.synchronize()
        assert rig.y.tolist() == [factor] * 1000
    rig.assert_few_are_loaded()


def a_graph_that_outlives_its_operator(rig):
    for binds in False, True:
        factor, run = rig.new_dispatch(binds)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            run()
            del run
            rig.load_many()
        rig.assert_few_are_loaded(kept=1 + binds)
        graph.replay()
        assert rig.y.tolist() == [factor] * 1000


def a_capture_in_another_thread(rig):
    """On a stream that anydml has never seen, so it cannot know to wait."""
    rig.load_many()
    rig.x += 1
    before = len(rig.unloads)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()), ThreadPoolExecutor(1) as elsewhere:
        rig.x += 1
        elsewhere.submit(rig.load_many).result()
    graph.replay()
    assert rig.x.tolist() == [3] * 1000 and len(rig.unloads) > before


if __name__ == "__main__":
    globals()[sys.argv[1]](Rig())
