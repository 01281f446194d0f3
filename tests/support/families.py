"""Descriptions that reach every family of CUDA kernel. Run as a script, it compiles them for one architecture."""

import sys

from anydml import TensorDesc, ops
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from anydml.compiler.simplify import simplify
from anydml.ir.expr import sigmoid, tanh
from anydml.ir.program import Program
from anydml.ops.gru_gradient import lower_gradient
from anydml.ops.gru_layer import Direction, Layer, Parameters, States


def gru(dtype, steps, batch, hidden, directions=1, linear=True):
    sizes = (steps, batch, hidden), (directions, 3 * hidden, hidden), (directions, 3 * hidden, hidden)
    tensors = [TensorDesc(dtype, s) for s in (*sizes, (directions, 6 * hidden), (directions, batch, hidden))]
    direction = "forward" if directions == 1 else "bidirectional"
    return ops.Gru.describe(*tensors, TensorDesc("uint32", (batch,)), linear_before_reset=linear, direction=direction)[
        0
    ]


def descriptions():
    for kind, dtype in (
        (ops.ActivationGelu, "float16"),
        (ops.ActivationSoftplus, "float64"),
        (ops.ActivationShrink, "int8"),
    ):
        yield kind.describe(TensorDesc(dtype, (1001,)))[0]
    for sizes in (64, 64, 56, 56), (256, 512, 7, 7):
        data, statistic = TensorDesc("bfloat16", sizes), TensorDesc("float32", (1, sizes[1], 1, 1))
        yield ops.BatchNormalizationGrad.describe(data, data, statistic, statistic, statistic)[0]
    for sizes, strides in ((8, 64, 32, 32), None), ((8, 64, 32, 32), (65536, 1, 2048, 64)), ((2**22, 64, 32, 32), None):
        gradient = TensorDesc("float32", sizes, strides)
        yield ops.ResampleGrad.describe(gradient, sizes=(*sizes[:2], 16, 16), interpolation_mode="linear")[0]
    yield gru("float32", 10, 4, 32)
    yield gru("float16", 10, 3, 144, directions=2, linear=False)
    yield gru("bfloat16", 10, 200, 144)
    yield gru("float16", 10, 4, 2048)
    yield gru("float32", 10, 256, 2048)
    yield gru("float64", 10, 4, 32)
    yield GruGradient("float32", 100, 4, 144)


class GruGradient:
    """Stands in for a description."""

    def __init__(self, dtype, steps, batch, hidden):
        sequence, weights = (steps, batch, hidden), (3 * hidden, hidden)
        inputs = {"x": sequence, "dy": sequence, "saved": (1, steps, batch, 5, hidden), "w": weights, "r": weights}
        groups = inputs, {"dx": sequence, "dw": weights, "dr": weights}
        self._tensors = [{name: TensorDesc(dtype, sizes) for name, sizes in group.items()} for group in groups]

    def program(self):
        x, dy, saved, w, r, dx, dw, dr = (p := Program(*self._tensors)).views.values()
        layer = Layer(x, None, (Direction(Parameters(w, r, None, None), sigmoid, tanh, False),), True, True)
        lower_gradient(p, layer, saved, States(None, dy[:, :, None], None), dx, [Parameters(dw, dr, None, None)])
        return p


def kernels(desc, target):
    return [launch.kernel for launch in select([simplify(p) for p in desc.program().primitives], target)]


if __name__ == "__main__":
    from anydml.backends.cuda.compiling import compile_kernel

    target = Target(int(sys.argv[1]) if sys.argv[1].isdigit() else sys.argv[1], multiprocessors=108)
    for kernel in dict.fromkeys(kernel for desc in descriptions() for kernel in kernels(desc, target)):
        compiled = compile_kernel(kernel, target)
        assert compiled.asm["cubin" if target.has_ptx else "hsaco"]
        assert compiled.metadata.shared <= target.shared_bytes, (kernel.name, compiled.metadata.shared)
        print(kernel.name)
