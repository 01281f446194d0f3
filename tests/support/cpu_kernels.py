"""Small graphs that reach every family of CPU kernel, and need no PyTorch. Each takes a maker of inputs."""

import ml_dtypes
import numpy as np

import anydml as dml

RNG = np.random.default_rng(0)
PADDED = {"start_padding": 1, "end_padding": 1}
CIRCULAR = "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh"
# The functions of the C library that kernels may call.
C_LIBRARY = {
    *("exp", "expm1", "log", "log1p", "pow", "fmod", "erf", "erfc", "memcpy", "memmove", "memset"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
}


def weights(*sizes):
    return (RNG.standard_normal(sizes) / np.sqrt(np.prod(sizes[1:]))).astype(np.float32)


def functions(x):
    values = [getattr(dml, f"element_wise_{name}")(x) for name in (*CIRCULAR, "exp", "erf", "round", "floor")]
    values += [dml.element_wise_log(abs(x)), abs(x) ** x, dml.element_wise_atan_yx(x, 1 - x)]
    return sum(values, dml.activation_gelu(x) + dml.activation_softplus(x) + dml.element_wise_modulus_floor(x, 1 - x))


def inverted_residual(x):
    wide = dml.convolution(dml.convolution(x(1, 3, 40, 21), weights(16, 3, 1, 1)), weights(48, 16, 1, 1))
    narrow = dml.convolution(
        dml.convolution(wide, weights(48, 1, 3, 3), group_count=48, **PADDED), weights(16, 48, 1, 1)
    )
    dense = dml.convolution(narrow, weights(24, 16, 3, 3), **PADDED)
    return dml.convolution(dml.max_pooling(dense, window_size=3), weights(2, 24, 3, 3))


def transposed(x):
    return x.reinterpret(x.shape[::-1], (1, x.shape[1]))


GRAPHS = {
    "float32": lambda x: functions(x(3, 70)),
    "float64": lambda x: functions(x(3, 70, dtype=np.float64)),
    "float16": lambda x: dml.activation_leaky_relu(x(300, 301, dtype=np.float16)),
    "bfloat16": lambda x: dml.activation_tanh(x(67, dtype=ml_dtypes.bfloat16)),
    "integers": lambda x: dml.element_wise_bit_count(dml.cast(x(67) * 1e9, data_type="int64") / x(67, dtype=np.int64)),
    "transposing": lambda x: transposed(x(70, 90)) + x(90, 70),
    "row reductions": lambda x: dml.batch_normalization_grad(x(4, 5, 333), x(4, 5, 333), x(5), abs(x(5)), x(5), axis=1)[
        1
    ],
    "small planes": lambda x: dml.reduce(x(5, 71, 49), function="sum", axes=(0, 2)),
    "copy": lambda x: dml.join([x(2, 70000), x(2, 200000)], axis=1),
    "column reductions": lambda x: dml.activation_softmax1(x(300, 70), axes=0),
    "scans": lambda x: dml.cumulative_summation(dml.cumulative_summation(x(40, 70), axis=0), axis=1),
    "sort": lambda x: dml.top_k(x(3, 300), k=100)[0],
    "long sort": lambda x: dml.top_k(x(1, 40000), k=2900)[0],
    "gather": lambda x: dml.gather_elements(x(9, 200), x(9, 50, dtype=np.int32), axis=1),
    "taps": lambda x: dml.resample_grad(x(2, 30, 41), sizes=(2, 13, 19), interpolation_mode="linear"),
    "short rows": lambda x: dml.resample(x(1, 15, 7, 7), sizes=(1, 15, 14, 14), interpolation_mode="linear"),
    "odd channels": lambda x: dml.resample_grad(x(2, 19, 57, 37), sizes=(2, 7, 23, 37), interpolation_mode="linear"),
    "products": lambda x: (x(1, 300) @ x(300, 700)).reinterpret((1, 70)) + x(50, 300) @ x(300, 70) @ weights(70, 70),
    "bytes": lambda x: dml.matrix_multiply_integer(x(20, 70, dtype=np.uint8), None, x(70, 40, dtype=np.int8)),
    "planes": lambda x: dml.convolution(x(1, 3, 9, 41), weights(3, 1, 3, 3), group_count=3, strides=2, **PADDED),
    "recurrence": lambda x: dml.gru(x(9, 3, 20), weights(450, 20), weights(450, 150), linear_before_reset=True)[0],
    "one frame": lambda x: dml.gru(x(1, 3, 45), x(399, 45) / 6, x(399, 133) / 11, x(798), linear_before_reset=False)[0],
    "narrow": lambda x: dml.gru(x(9, 3, 5), weights(9, 5), weights(9, 3), linear_before_reset=False)[0],
    "attention": lambda x: dml.multihead_attention(*(x(1, 70, 64) for _ in range(3)), head_count=2).output,
    "one token": lambda x: dml.multihead_attention(x(1, 1, 24), x(1, 600, 24), x(1, 600, 24), head_count=1).output,
    "convolutions": inverted_residual,
}


def build(name):
    """The output's expression, and the arrays for the inputs."""
    graph, arrays, rng = dml.Graph(), {}, np.random.default_rng(0)

    def new_input(*sizes, dtype=np.float32):
        values = rng.integers(1, 100, sizes) if np.issubdtype(dtype, np.integer) else rng.uniform(-0.9, 0.9, sizes)
        arrays[own := f"x{len(arrays)}"] = values.astype(dtype)
        return graph.input(own, dml.TensorDesc(np.dtype(dtype), sizes))

    return GRAPHS[name](new_input), arrays


def check(device, name):
    y, arrays = build(name)
    actual, expected = (d.compile(y.graph, outputs={"y": y})(arrays)["y"] for d in (device, dml.Device("reference")))
    assert_near(actual, expected)


def assert_near(actual, expected):
    tolerance = max(1e-5, ml_dtypes.finfo(expected.dtype).eps) if expected.dtype.kind not in "iu" else 0
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), equal_nan=False)
