"""What needs no GPU: that every family of kernel compiles, and what its code depends on."""

import dataclasses
import os
import re
import subprocess
import sys

import pytest

from anydml import TensorDesc, ops
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from anydml.ir.expr import sqrt
from anydml.ir.program import Program
from tests.support import families

FAMILIES = {
    *("elementwise", "row_reduction", "column_reduction", "taps_along_rows", "taps_across_rows"),
    *("taps_in_bands", "taps_in_memory_order"),
    *("split_rows", "matmul", "recurrence", "recurrence_step", "finalize_recurrence"),
    *("shared_recurrence", "single_step", "move_state", "ping_pong_attention"),
    *("find_row_ranges", "split_transposed", "scale_rows", "reduce_split_k"),
    *("attention", "merge_attention", "scan", "sort", "sort_runs", "convolution"),
}
HOPPER_ONLY = {"shared_recurrence", "ping_pong_attention"}
H100 = Target(90, 132)


@pytest.mark.parametrize("architectures", ["90 80", "gfx1100"])
@pytest.mark.slow
def test_every_family_compiles(architectures, tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-P", families.__file__, *architectures.split()]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert set(result.stdout.split()) == FAMILIES - (HOPPER_ONLY if "gfx" in architectures else set())


def test_a_state_that_is_reset_to_a_constant_compiles(tmp_path):
    """The interpreter lets a loop's variable change its shape, which the compiler refuses."""
    pytest.importorskip("triton")
    program = """
from anydml.backends.cuda.compiling import compile_kernel
from tests.support.families import LstmGradient, Target, kernels
(kernel,) = (k for k in kernels(LstmGradient("float16", 10, 4, 16), Target(90, 132)) if k.name == "recurrence")
compile_kernel(kernel, Target(90, 132))
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


def test_a_value_is_stored_after_all_loads_and_before_its_uses():
    """In any other order, Triton 3.6 fails on some fused loops, or a store could overwrite an input."""
    tensor = TensorDesc("float16", (64, 64))
    x, y, total, root = (p := Program({"x": tensor, "y": tensor}, {"total": tensor, "root": tensor})).views.values()
    with p.loop(tensor.Sizes) as k:
        k.store(total, doubled := k.load(x) * 2)
        k.store(root, sqrt(doubled * k.load(y)))
    (launch,) = select(p.primitives, H100)
    assert re.findall(r"tl\.(load|store|sqrt)", launch.kernel.source) == ["load", "load", "store", "sqrt", "store"]


def test_the_portable_forms_hold_no_ptx():
    for desc in families.descriptions():
        for kernel in families.kernels(desc, Target("gfx1100", 48)):
            assert "inline_asm" not in kernel.source and "extra.cuda" not in kernel.source


@pytest.mark.parametrize(("batch", "hidden"), [(1, 64), (1, 256), (21, 300), (64, 1024), (16, 2048)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_new_sequence_length_needs_no_new_kernel(dtype, batch, hidden):
    first, *others = (
        families.kernels(families.gru(dtype, steps, batch, hidden), H100) for steps in (100, 2, 17, 64, 999)
    )
    assert all(kernels == first for kernels in others)


@pytest.mark.parametrize(("batch", "hidden"), [(3, 64), (16, 256), (21, 300)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nor_does_its_gradient(dtype, batch, hidden):
    first, *others = (
        families.kernels(families.GruGradient(dtype, steps, batch, hidden), H100) for steps in (400, 401, 512, 999)
    )
    assert all(kernels == first for kernels in others)


@pytest.mark.parametrize(("dtype", "width"), [("float16", 80), ("float32", 13), ("float32", 256)])
def test_nor_does_it_in_batch_major_order(dtype, width):
    def kernels(steps):
        x = TensorDesc(dtype, (steps, 5, width), (width, steps * width, 1))
        weights = TensorDesc(dtype, (768, width)), TensorDesc(dtype, (768, 256))
        sequence = TensorDesc(dtype, (steps, 1, 5, 256), (256, 256, steps * 256, 1))
        desc, *_ = ops.Gru.describe(x, *weights, linear_before_reset=True)
        return families.kernels(dataclasses.replace(desc, OutputSequenceTensor=sequence), H100)

    assert all(kernels(steps) == kernels(99) for steps in range(2, 18))


def test_a_new_batch_size_needs_no_new_activation_kernel():
    descs = (ops.ActivationLeakyRelu.describe(TensorDesc("float16", (batch, 64, 56, 56)))[0] for batch in range(1, 40))
    assert len({kernel for desc in descs for kernel in families.kernels(desc, H100)}) == 1


@pytest.mark.parametrize("batch", [60_000, 121_000, 130_000])
def test_a_recurrence_with_32_bit_indices_can_reach_its_working_memory(batch):
    for launch in select(families.gru("float32", 1, batch, 2200, directions=2).program().primitives, H100):
        is_wide = "tl.cast(tl.program_id(0), tl.int64)" in launch.kernel.source
        assert is_wide or max(view.count for view in launch.reads + launch.writes) < 2**31, launch.kernel.name


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_taps_declare_no_more_shared_memory_than_every_gpu_allows(dtype):
    words = []
    for width in range(256, 529, 16):
        desc, *_ = ops.Resample.describe(
            TensorDesc(dtype, (4, 4, width)), sizes=(8, 8, 64), interpolation_mode="linear"
        )
        (kernel,) = families.kernels(desc, Target(80, 108))
        words += map(int, re.findall(r"\.b32 array\[(\d+)\]", kernel.source))
    assert 4 * max(words) <= 48 << 10


@pytest.mark.parametrize(("resized", "is_computed"), [(26, True), (39, True), (31, False)])
def test_tables_of_a_whole_scale_are_computed(resized, is_computed):
    gradient = TensorDesc("float16", (2, resized, resized, 64))
    desc, *_ = ops.ResampleGrad.describe(gradient, sizes=(2, 13, 13, 64), interpolation_mode="linear")
    (kernel,) = families.kernels(desc, H100)
    assert ("*i32" not in kernel.parameter_types) == is_computed
