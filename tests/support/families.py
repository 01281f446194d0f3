"""Descriptions that reach every family of CUDA kernel. Run as a script, it compiles for some architectures."""

import re
import sys

from anydml import TensorDesc, ops
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from anydml.compiler.simplify import simplify
from anydml.ir.expr import sigmoid, tanh
from anydml.ir.program import Program
from anydml.ops.recurrent.equations import GruEquations, LstmEquations
from anydml.ops.recurrent.gradient import lower_gradient
from anydml.ops.recurrent.layer import Direction, GateParameters, Layer, States


def gru(dtype, steps, batch, hidden, directions=1, linear=True):
    sizes = (steps, batch, hidden), (directions, 3 * hidden, hidden), (directions, 3 * hidden, hidden)
    tensors = [TensorDesc(dtype, s) for s in (*sizes, (directions, 6 * hidden), (directions, batch, hidden))]
    direction = "forward" if directions == 1 else "bidirectional"
    lengths = TensorDesc("uint32", (batch,))
    return ops.Gru.describe(*tensors, lengths, linear_before_reset=linear, direction=direction).desc


def descriptions():
    for kind, dtype in (
        (ops.ActivationGelu, "float16"),
        (ops.ActivationSoftplus, "float64"),
        (ops.ActivationShrink, "int8"),
    ):
        yield kind.describe(TensorDesc(dtype, (1001,)))[0]
    for sizes in (64, 64, 56, 56), (256, 512, 7, 7), (16, 64, 65, 65):
        data, statistic = TensorDesc("bfloat16", sizes), TensorDesc("float32", (1, sizes[1], 1, 1))
        yield ops.BatchNormalizationGrad.describe(data, data, statistic, statistic, statistic)[0]
    for sizes, strides in ((8, 64, 32, 32), None), ((8, 64, 32, 32), (65536, 1, 2048, 64)), ((2**22, 64, 32, 32), None):
        gradient = TensorDesc("float32", sizes, strides)
        yield ops.ResampleGrad.describe(gradient, sizes=(*sizes[:2], 16, 16), interpolation_mode="linear")[0]
    for source, target in (17, 3), (3, 7):
        gradient = TensorDesc("float16", (2**17, 1, source, source))
        yield ops.ResampleGrad.describe(gradient, sizes=(2**17, 1, target, target), interpolation_mode="linear")[0]
    yield from loop_descriptions()
    yield ops.CumulativeSummation.describe(TensorDesc("float32", (4, 100)), axis=1)[0]
    for length in 20, 5000:
        yield ops.TopK.describe(TensorDesc("float16", (2, length)), k=length)[0]
    for sizes, taps in ((1, 16, 6, 6), 3), ((1, 256, 6, 6), 3), ((8, 3, 224, 224), 5):
        weights = TensorDesc("float16", (16, sizes[1], taps, taps))
        yield ops.Convolution.describe(TensorDesc("float16", sizes), weights)[0]
    heads = TensorDesc("float16", (1, 16, 32)), *[TensorDesc("float16", (1, 2048, 32))] * 2
    yield ops.MultiheadAttention.describe(*heads, head_count=1)[0]
    yield ops.MultiheadAttention.describe(*[TensorDesc("float16", (1, 2048, 512))] * 3, head_count=4)[0]
    yield gru("float32", 10, 4, 32)
    yield gru("float16", 10, 3, 144, directions=2, linear=False)
    yield gru("bfloat16", 10, 200, 144)
    yield gru("float16", 10, 4, 2560)
    yield gru("float32", 10, 256, 2048)
    yield gru("float16", 10, 1100, 144)
    yield gru("float16", 1, 20, 256)
    yield gru("float16", 1, 1, 32, linear=False)
    yield gru("float64", 10, 4, 32)
    yield GruGradient("float32", 100, 4, 144)
    query, key, lengths = (TensorDesc("bfloat16", (1, 1, 256)), TensorDesc("bfloat16", (1, 1, 64)), integers(1))
    sizes = {"query_head_count": 4, "key_value_head_count": 1, "cache_length": 1000}
    yield ops.MultiheadAttention1.describe(query, key, key, past_sequence_lengths=lengths, **sizes)[0]
    x, mask = TensorDesc("float32", (1, 40000, 40)), integers(40000, 40000)
    yield ops.MultiheadAttention.describe(x, x, x, mask=mask, head_count=1, mask_type="boolean")[0]


def integers(*sizes):
    return TensorDesc("int32", sizes)


def loop_descriptions():
    numbers, indices = TensorDesc("int64", (4, 100)), TensorDesc("int32", (4, 100))
    yield ops.Argmax.describe(TensorDesc("float32", (4, 100)), axes=1)[0]
    yield ops.Argmax.describe(TensorDesc("uint8", (9, 1 << 16)), axes=0)[0]
    yield ops.ElementWiseModulusFloor.describe(numbers, numbers)[0]
    yield ops.ElementWiseBitCount.describe(TensorDesc("uint16", (100,)))[0]
    yield ops.Join.describe([numbers, numbers], axis=1)[0]
    yield ops.ScatterElements.describe(numbers, indices, numbers, axis=1)[0]


class GruGradient:
    """Stands in for a description."""

    equations = GruEquations(sigmoid, tanh, linear_before_reset=True, reset_first=True)

    def __init__(self, dtype, steps, batch, hidden):
        sequence, weights = (steps, batch, hidden), (self.equations.gates * hidden, hidden)
        saved = 1, steps, batch, self.equations.saved_count, hidden
        inputs = {"x": sequence, "dy": sequence, "saved": saved, "w": weights, "r": weights}
        groups = inputs, {"dx": sequence, "dw": weights, "dr": weights}
        self._tensors = [{name: TensorDesc(dtype, sizes) for name, sizes in group.items()} for group in groups]

    def program(self):
        x, dy, saved, w, r, dx, dw, dr = (p := Program(*self._tensors)).views.values()
        direction = Direction(GateParameters(w, r, None, None), self.equations, False)
        states = States([None] * self.equations.states, dy[:, :, None], [None] * self.equations.states)
        lower_gradient(p, Layer(x, None, (direction,)), saved, states, dx, [GateParameters(dw, dr, None, None)])
        return p


class LstmGradient(GruGradient):
    equations = LstmEquations(sigmoid, tanh, tanh, order="ifgo")


def kernels(desc, target):
    return [launch.kernel for launch in select([simplify(p) for p in desc.program().primitives], target)]


def forms(kernel, target):
    """What a compiler could stumble on: each call, instruction and type, and the tiles of products."""
    found = set(re.findall(r"\b(?:tl|libdevice)\.[\w.]+|\b(?:while|volatile)\b|\b[a-z]\w+(?:\.\w+)+ ", kernel.source))
    found |= {kernel.name, *kernel.parameter_types}
    # Each architecture has its own instructions for a product, and all but the H100 have little shared memory.
    if "tl.dot" in found:
        found.add((target.architecture, *([kernel.name, kernel.warps] if target.architecture != 90 else [])))
    return {(form, target.has_ptx) for form in found} | {target.architecture}


def covering(targets):
    """Short kernels that have every form between them. Compiling all would take minutes."""
    every = {(k, target): forms(k, target) for target in targets for d in descriptions() for k in kernels(d, target)}
    missing = set().union(*every.values())
    while missing:
        chosen = max(every, key=lambda pair: len(every[pair] & missing) / len(pair[0].source))
        missing -= every[chosen]
        yield chosen


if __name__ == "__main__":
    from anydml.backends.cuda.compiling import compile_kernel

    targets = [Target(int(name) if name.isdigit() else name, multiprocessors=108) for name in sys.argv[1:]]
    for kernel, target in covering(targets):
        compiled = compile_kernel(kernel, target)
        assert compiled.asm["cubin" if target.has_ptx else "hsaco"]
        assert compiled.metadata.shared <= target.shared_bytes, (kernel.name, compiled.metadata.shared)
        assert kernel.name != "convolution" or "ld.global.b16" not in compiled.asm.get("ptx", ""), "scalar loads"
        print(kernel.name)
