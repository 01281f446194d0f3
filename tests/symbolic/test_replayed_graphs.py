"""Random graphs, recorded with symbolic sizes and replayed at others. Each three `--cases` add two seeds."""

import operator

import numpy as np
import pytest

import anydml as dml
from anydml.backends.cpu.backend import CpuBackend
from anydml.backends.cpu.convolution import row_tiles
from anydml.graphs.compiling import network_program
from anydml.schema.fields import Kind
from anydml.symbolic.tape import Tape
from tests.support import guarded, random_graphs
from tests.support.fences import put_up_fences
from tests.support.random_graphs.resizing import resized_network
from tests.support.symbolic_planning import Planner

FAMILIES = "EVERYTHING", "CONVOLUTIONAL"
# Sizes on either side of a register tile, of a vector and of a short row.
EDGES = (1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33)
# These split reductions and leave the caches. They are only planned, which takes no longer than for small ones.
LARGE_SHAPES = (1, 130, 200), (1, 141, 256)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.option.cases * 2 // 3))


@pytest.fixture(autouse=True)
def small_row_tiles(monkeypatch):
    """Images as small as these then have several row tiles too."""
    monkeypatch.setattr(row_tiles, "TILE_BYTES", 1 << 13)
    monkeypatch.setattr(row_tiles, "MAX_WORK", 100)


def planner_of(recipe, threads):
    def make_program(*sizes):
        return network_program(resized_network(recipe, *sizes), {}, optimize=True)

    return Planner(CpuBackend(threads), make_program, fusing=True)


def shapes_for(recipe, rng):
    """The batch, the height and the width. Neighbours of the recipe's own mostly replay, and edges mostly must not."""
    batch, _, height, width = recipe.values[0].shape
    near = [(batch, height + more, width + wider) for more, wider in [(0, 0), (2, 4), (4, 2), (1, 0), (0, 1)]]
    edges = [(int(rng.integers(1, 4)), *rng.choice(EDGES, 2).tolist()) for _ in range(2)]
    return [*near, *edges, (1, 1, width), (2, height, 1)]


def results_of(executable, network, placement, seed):
    """Runs on random inputs. Every tensor touches a protected page."""
    rng = np.random.default_rng(seed)
    inputs = [guarded.GuardedBuffer(tensor, placement, 0) for tensor in network.tensors(Kind.INPUT).values()]
    for buffer in inputs:
        buffer.write(rng.uniform(0, 2, buffer.elements.shape).astype(buffer.elements.dtype))
    outputs = {name: guarded.GuardedBuffer(tensor, placement) for name, tensor in network.tensors(Kind.OUTPUT).items()}
    executable.run(*(buffer.flat for buffer in (*inputs, *outputs.values())))
    return {name: buffer.elements.tobytes() for name, buffer in outputs.items()}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_plans_equal_plain_ones(family, seed, rng):
    recipe = random_graphs.draw(seed, getattr(random_graphs, family))
    print(recipe)  # pytest shows this for a test that fails
    planner = planner_of(recipe, threads=1 + seed % 3)
    for shape in (*shapes_for(recipe, rng), *LARGE_SHAPES):
        assert planner.check(shape)


def test_replayed_plans_give_the_same_bits_against_protected_pages(seed, rng, monkeypatch):
    placement = ("ending a page", "starting a page")[seed // 2 % 2]
    put_up_fences(monkeypatch, placement)
    recipe = random_graphs.draw(seed, getattr(random_graphs, FAMILIES[seed % 2]))
    print(recipe)
    planner = planner_of(recipe, threads=2)
    first, *others = shapes_for(recipe, rng)
    planner.replayed(first)
    for shape in others[0], others[4 + seed % 4]:
        network = resized_network(recipe, *shape)
        replayed, plain = (results_of(own, network, placement, seed) for own in planner.executables(shape))
        assert replayed == plain, shape


@pytest.mark.parametrize(("threads", "stride"), [(1, 2), (3, 1)])
def test_row_tiles_replay_at_any_height(threads, stride, rng, monkeypatch):
    """Few random graphs get depth-first tiling, whose records hold the shapes of the tiles but not their number."""
    put_up_fences(monkeypatch, "ending a page")
    expand, filter, project = (rng.normal(size=sizes) for sizes in [(48, 8, 1, 1), (48, 1, 3, 3), (8, 48, 1, 1)])

    def network_of(height, width):
        graph = dml.Graph()
        x = graph.input("x", dml.TensorDesc("float32", (1, 8, height, width), (0, 1, 8 * width, 8)))
        x = dml.convolution(x, np.float32(expand))
        x = dml.convolution(x, np.float32(filter), group_count=48, strides=stride, start_padding=1, end_padding=1)
        return graph.network({"y": dml.convolution(dml.convolution(x, np.float32(project)), np.float32(expand))})

    def make_program(*sizes):
        return network_program(network_of(*sizes), {}, optimize=True)

    planner = Planner(CpuBackend(threads), make_program, fusing=True)
    for height in 40, 47, 1, 2, 3, 7, 16, 33, 61:
        assert planner.check((height, 12))
    shape = 54, 12
    assert "DepthFirstTiling" in [step.kernel.name for step in planner.replayed(shape).steps]
    replayed = planner.executables(shape)[0]
    monkeypatch.setattr(row_tiles, "MAX_CONVOLUTIONS", 1)
    untiled = planner.executables(shape)[1]
    tiled_bits, untiled_bits = (results_of(own, network_of(*shape), "ending a page", 0) for own in (replayed, untiled))
    assert tiled_bits == untiled_bits


@pytest.mark.parametrize(
    "dropped", [(operator.gt,), (operator.lt, operator.ge), (operator.eq,)], ids=["gt", "lt and ge", "eq"]
)
def test_a_dropped_guard_is_caught(dropped, monkeypatch, rng):
    """This shows that the shapes above do meet the guards."""
    guard = Tape.guard
    monkeypatch.setattr(Tape, "guard", lambda tape, test, slots: None if test in dropped else guard(tape, test, slots))
    with pytest.raises(AssertionError, match=r"the plans for .* differ"):
        for seed in range(6):
            recipe = random_graphs.draw(seed, random_graphs.CONVOLUTIONAL)
            planner = planner_of(recipe, threads=2)
            for shape in shapes_for(recipe, rng):
                planner.check(shape)
