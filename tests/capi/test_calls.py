"""The library's functions, called from this process."""

import contextlib
import ctypes
import dataclasses
import itertools
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, abi, ops
from anydml.capi import callbacks
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from tests.support import guarded
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.c_programs import E_FAIL, E_INVALIDARG, E_OUTOFMEMORY, UNSUPPORTED, Buffer, Library, Refusal, listed
from tests.support.examples import COLUMNS, PACKED, aligned, arrays_for, example
from tests.support.guarded import POISON
from tests.support.recurrent import WEIGHTS, expected_outputs, make_case

STRICT = [16, 0, 1, 0]  # the words of anydml_options: size, flags, strict, threads


def doubling(source=PACKED, target=PACKED):
    return ops.ActivationLinear(InputTensor=source, OutputTensor=target, Alpha=2, Beta=0)


def owning(desc, names):
    return dataclasses.replace(desc, **{n: dataclasses.replace(getattr(desc, n), Flags="OWNED_BY_DML") for n in names})


def flat(desc, name, values):
    (buffer := guarded.guarded_buffer(desc.tensor(name), "ending a page", POISON)).write(values)
    return buffer.flat


def slots(desc, inputs):
    return [flat(desc, name, inputs[name]) if name in inputs else None for name in desc.all_slots(Kind.INPUT)]


def results_of(library, op, desc, inputs):
    outputs = {name: guarded.guarded_buffer(t, "odd address") for name, t in desc.tensors(Kind.OUTPUT).items()}
    for buffer in outputs.values():
        buffer.fill_elements(POISON)
    buffers = [outputs[name].flat if name in outputs else None for name in desc.all_slots(Kind.OUTPUT)]
    library.dispatch(op, slots(desc, inputs), buffers)
    return {name: buffer.take_result(name) for name, buffer in outputs.items()}


@contextlib.contextmanager
def refused(words, result=E_INVALIDARG):
    with pytest.raises(Refusal) as caught:
        yield
    assert caught.value.args[0] == result and words in caught.value.args[1]


def message_of(function):
    with pytest.raises(dml.ValidationError) as caught:
        function()
    return str(caught.value)


def check_against_python(library, desc, device_name):
    inputs = arrays_for(desc)
    expected = guarded.run(dml.Device(device_name), desc, inputs)
    for field, actual in results_of(library, library.compile(desc, device_name), desc, inputs).items():
        assert_same_bits(actual, expected[field], field)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_gives_what_python_gets(library, name):
    check_against_python(library, example(OPERATORS[name]), "reference")


def tensor_fields(kind):
    return tuple((field.kind, field.optional, field.count) for field in kind.fields() if field.is_tensor)


@pytest.mark.parametrize("name", {tensor_fields(kind): name for name, kind in OPERATORS.items()}.values())
def test_every_list_of_slots_is_dispatched_without_python(library, name, python_dispatches):
    check_against_python(library, example(OPERATORS[name]), "cpu")
    assert not python_dispatches


def test_four_bits_are_dispatched_without_python(library, python_dispatches):
    scale, output = TensorDesc("float32", (1, 1)), TensorDesc("uint4", (2, 3), (5, 1))
    desc = ops.Quantize(InputTensor=PACKED, QuantizationType="scale", QuantizationTensors=[scale], OutputTensor=output)
    check_against_python(library, desc, "cpu")
    assert not python_dispatches


def test_many_outputs(library, python_dispatches):
    whole, part = TensorDesc("float32", (80,)), TensorDesc("float32", (2,))
    op = library.compile(ops.Split(InputTensor=whole, OutputTensors=[part] * 40, Axis=0))
    x, y = np.arange(80, dtype="f"), np.zeros((40, 2), "f")
    library.dispatch(op, [x], list(y[::-1]))
    assert np.array_equal(y[::-1].ravel(), x) and not python_dispatches
    with refused("OutputTensors[39] overlaps OutputTensors[0]"):
        library.dispatch(op, [x], [*y[:39], y.ravel()[1:3]])
    with refused("overlaps InputTensor"):
        library.dispatch(op, [x], [*y[:39], x[78:]])
    with refused("The slots are OutputTensors[0] to OutputTensors[39]."):
        library.dispatch(op, [x], [y])


def check_gru(library, device_name, rng):
    desc, inputs = make_case(rng, (2, 3, 4, 5), random_layouts=True)
    del inputs["HiddenInitTensor"]
    desc = owning(dataclasses.replace(desc, HiddenInitTensor=None), WEIGHTS)
    op, (expected, error) = library.compile(desc, device_name), expected_outputs(desc, inputs)
    library.initialize(op, owned := slots(desc, {name: inputs.pop(name) for name in WEIGHTS}))
    for array in owned:
        if array is not None:
            array[...] = np.nan
    for name, actual in results_of(library, op, desc, inputs).items():
        assert_close(actual, expected[name], error, name)


def test_owned_and_absent_inputs_in_any_layout(library, device, rng):
    check_gru(library, device.name, rng)


def test_a_gpu_takes_host_memory(library, gpu, rng, monkeypatch):
    monkeypatch.setattr("anydml.backends.cuda.discovery.open_gpu", lambda index: gpu.memory)
    check_gru(library, "cuda", rng)


def test_initialisation(library):
    op, y = library.compile(owning(doubling(), ["InputTensor"])), np.zeros(6, "f")
    with refused("expected anydml_initialize first.\nIt owns InputTensor."):
        library.dispatch(op, [None], [y])
    for value in 1, 2:
        library.initialize(op, [np.full(6, value, "f")])
        for inputs, words in ([None], "It is OWNED_BY_DML"), ([y[:5]], "byte size 20"), ([], "inputs has count 0"):
            with refused(words):
                library.initialize(op, inputs)
        with refused("bound for good"):
            library.dispatch(op, [y.copy()], [y])
        library.dispatch(op, [None], [y])
        assert (y == 2 * value).all()


def test_an_operator_that_owns_nothing_may_be_initialised_with_nothing(library):
    library.initialize(op := library.compile(doubling()), [])
    library.initialize(op, [None])
    with refused("InputTensor is bound; expected a null buffer"):
        library.initialize(op, [np.zeros(6, "f")])


@pytest.mark.parametrize("strict", [False, True], ids=["", "strict"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (PACKED, PACKED),
        (PACKED, COLUMNS),
        (TensorDesc("float16", (3,), TotalTensorSizeInBytes=20, GuaranteedBaseOffsetAlignment=32),) * 2,
        (TensorDesc("float32", (3,), (8,)),) * 2,
    ],
    ids=["in place", "transposed", "padded", "interleaved"],
)
def test_buffers_are_judged_as_python_judges_them(library, source, target, strict):
    """Tries every distance, and sizes near the limit. Each is tried twice, since the library remembers distances."""
    desc, memory = doubling(source, target), aligned(512, np.uint8)
    op = library.compile(desc, options=STRICT if strict else None)
    peer = dml.Device("cpu", strict=strict).compile(desc)
    placements = [(128, 80, start, 80) for start in range(48, 210, 2)] + [(144, 80, 256, 80)]
    for size in 0, 5, 6, 19, 20, 23, 24, 67, 68:
        placements += (0, size, 256, 80), (0, 80, 256, size)
    verdicts = set()
    for (start, size, other_start, other_size), _ in itertools.product(placements, range(2)):
        x, y = memory[start : start + size], memory[other_start : other_start + other_size]
        memory[:] = 60
        try:
            peer(InputTensor=x.data, OutputTensor=y.data)
            verdict = contextlib.nullcontext()
        except dml.ValidationError as error:
            verdict = refused(str(error))
        expected, memory[:] = memory.copy(), 60
        with verdict:
            library.dispatch(op, [Buffer(memory.ctypes.data + start, size)], [Buffer(y.ctypes.data, other_size)])
        assert np.array_equal(memory, expected)
        verdicts.add(type(verdict))
    assert len(verdicts) == 2


def test_python_sees_interleaved_tensors_once_and_those_in_place_never(library, python_dispatches):
    op = library.compile(doubling(*[TensorDesc("float32", (3,), (2,))] * 2))
    x = np.ones(6, "f")
    library.dispatch(op, [x], [x])
    assert x.tolist() == [2, 1] * 3 and not python_dispatches
    for _ in range(3):
        library.dispatch(op, [x], [x[1:]])
    assert x.tolist() == [2, 4] * 3 and len(python_dispatches) == 1


def test_bad_slots_are_refused_and_nothing_is_written(library, device):
    desc = dataclasses.replace(example(ops.Gru), BiasTensor=None)
    op = library.compile(desc, device.name)
    inputs = slots(desc, arrays_for(desc))
    (y, z) = np.zeros((2, 99), "f")
    for arguments, words in [
        ((inputs[:5], [y, z]), "GRU: inputs has count 5; expected 6.\nThe slots are InputTensor, WeightTensor,"),
        ((inputs, [y, z, None]), "outputs has count 3; expected 2"),
        (([None, *inputs[1:]], [y, z]), "InputTensor is not bound"),
        ((inputs, [y, Buffer(None, 999)]), "OutputSingleTensor is not bound"),
        (([*inputs[:3], z.copy(), *inputs[4:]], [y, z]), "BiasTensor is no tensor to bind"),
        ((inputs, [y, y]), "Two outputs may not overlap"),
    ]:
        with refused(words):
            library.dispatch(op, *arguments)
    for arguments, words in [
        ((None, *listed(inputs), *listed([y, z])), "op is null"),
        ((op, None, listed(inputs)[1], *listed([y, z])), "inputs is null"),
        ((op, *listed(inputs), None, ctypes.c_size_t(2)), "outputs is null"),
        ((op, listed(inputs)[0], ctypes.c_size_t(-1), *listed([y, z])), f"count {2**64 - 1}"),
    ]:
        with refused(words):
            library.check(library.c.anydml_dispatch(*arguments))
    assert not y.any() and not z.any()
    library.dispatch(op, inputs, [Buffer(y.ctypes.data, 2**64 - 1), z])
    assert y.any() and z.any()


def test_null_arguments(library):
    struct, out = ctypes.byref(abi.to_struct(doubling())), ctypes.byref(ctypes.c_void_p())
    for arguments, words in [
        ((None, struct, out), "device is null"),
        ((b"cpu", None, out), "desc is null"),
        ((b"cpu", ctypes.c_void_p(8), out), "desc is 0x8"),
        ((b"cpu", struct, None), "out is null"),
        ((b"\xff" * 999, struct, out), "The device is '\ufffd"),
    ]:
        with refused(words):
            library.check(library.c.anydml_compile(*arguments))
    with refused("op is null"):
        library.initialize(None, [])
    library.c.anydml_release(None)


def test_a_description_is_refused_in_pythons_words(library):
    for desc in (wrong := doubling(PACKED, TensorDesc("float32", (3, 2)))), owning(wrong, ["InputTensor"]):
        with refused(message_of(lambda: dml.Device("cpu").compile(wrong))):
            library.compile(desc)
    struct = abi.to_struct(example(ops.BatchNormalization))
    abi.DML_BATCH_NORMALIZATION_OPERATOR_DESC.from_address(struct.Desc).FusedActivation = ctypes.pointer(struct)
    with refused(message_of(lambda: abi.from_struct(struct))):
        library.compile(struct)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([0, 0, 0, 0], "options.size is 0; expected sizeof(anydml_options), which is 16"),
        ([2**32 - 1, 0, 0, 0], "options.size is 4294967295"),
        ([20, 0, 0, 0, 1], "later release"),
        ([16, 8, 0, 0], "flags is 8"),
        ([16, 0, 0, 9999], "threads is 9999"),
        (STRICT, "has type FLOAT64"),
    ],
)
def test_bad_options(library, options, words):
    with refused(words):
        library.compile(doubling(*[TensorDesc("float64", (2,))] * 2), options=options)


def test_options_reach_the_device_and_release_frees_it(library):
    op = library.compile(doubling(), options=[24, 7, -1, 3, 0, 0])
    compiled = weakref.ref(callbacks._operators[op.value]._compiled)
    assert repr(compiled().device) == "Device('cpu', threads=3, strict=True)"
    library.c.anydml_release(op)
    assert compiled() is None


def test_other_failures_have_their_own_results(library, monkeypatch):
    with refused(message_of(lambda: dml.Device("cuda:99")), UNSUPPORTED):
        library.compile(doubling(), "cuda:99")
    for error, result, words in [
        (MemoryError("9 TB"), E_OUTOFMEMORY, "MemoryError: 9 TB"),
        (RuntimeError("x" + "é" * 9999), E_FAIL, "RuntimeError: x" + "é" * 2000),
    ]:
        monkeypatch.setattr(dml.Device, "compile", Mock(side_effect=error))
        with refused(words, result):
            library.compile(doubling())


def test_scratch_memory_that_cannot_be_had(library):
    """The GRU's input is one number, repeated. Its rows are so long that the whole sequence is projected at once."""
    steps = TensorDesc("float32", (2**31, 2**5, 2**12), (0, 0, 0))
    weights = TensorDesc("float32", (3 * 2**9, 2**12)), TensorDesc("float32", (3 * 2**9, 2**9))
    desc, _ = ops.Gru.describe(steps, *weights, linear_before_reset=True)
    desc = dataclasses.replace(desc, OutputSequenceTensor=None)
    # With less scratch, the dispatch would run for days.
    assert int(re.search(r"scratch: (\d+)", dml.Device("cpu").compile(desc).explain())[1]) >= 2**47
    op = library.compile(desc)
    x = np.ones(3 * 2**21, "f")
    with refused("bytes of scratch", E_OUTOFMEMORY):
        library.dispatch(op, [x, x, x, None, None, None], [None, np.ones(2**14, "f")])


def test_each_thread_has_its_own_message(library):
    with refused("'tpu'"):
        library.compile(doubling(), "tpu")
    with ThreadPoolExecutor(1) as other:
        assert other.submit(library.c.anydml_last_error).result() == b""
        assert "'npu'" in other.submit(library.compile, doubling(), "npu").exception().args[1]
    library.compile(doubling())
    assert b"'tpu'" in library.c.anydml_last_error()


def test_threads_share_an_operator(library, rng):
    desc, inputs = make_case(rng, (30, 8, 32, 64))
    op = library.compile(desc)
    cases = [inputs | {"InputTensor": inputs["InputTensor"] / n} for n in range(1, 21)]
    expected = [results_of(library, op, desc, case) for case in cases]
    with ThreadPoolExecutor(len(cases)) as pool:
        actual = list(pool.map(lambda case: results_of(library, op, desc, case), 5 * cases))
    np.testing.assert_equal(actual, 5 * expected)


def test_a_caller_may_hold_the_gil(library_path):
    library, x = Library(library_path, ctypes.PyDLL), np.ones(6, "f")
    library.dispatch(library.compile(doubling(), "reference"), [x], [x])
    assert (x == 2).all()
