"""Files that state the type of their numbers, as the resources of a model."""

import io
from pathlib import Path

import numpy as np
import pytest

from anydml import TensorDesc, ops
from tests.support.models import error_locations, floats, printed, resource_model
from tests.support.serialized import serialize

ZEROS = {"value": 0, "valueCount": 4}


def saved(array, name="x.npy", **keys):
    np.save(file := io.BytesIO(), array)
    Path(name).write_bytes(file.getvalue())
    return {"initialValues": {"sourcePath": name}, **keys}


def identity(data_type="FLOAT32"):
    return ops.ElementWiseIdentity(InputTensor=(tensor := TensorDesc(data_type, (4,))), OutputTensor=tensor)


def copying(x, y=None, data_type="FLOAT32", dispatchable=None, **bindings):
    bindings = {name: to for name, to in ({"InputTensor": "x", "OutputTensor": "y"} | bindings).items() if to}
    return {
        "resources": {"x": x, "y": y or floats(ZEROS, data_type)},
        "dispatchables": {"d": dispatchable or identity(data_type).to_json()},
        "commands": [
            {"type": "dispatch", "dispatchable": "d", "bindings": bindings},
            {"type": "print", "resource": "y"},
        ],
    }


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("dtype", ["float64", "int32", "float16", "int8", "bool", ">f8"])
def test_a_file_of_another_type_is_neither_read_nor_written(anydml, command, dtype):
    typed, inline = saved(np.ones(16, dtype)), floats(ZEROS)
    constant = identity().to_json() | {"bindings": {"InputTensor": "x"}}
    constant["desc"]["InputTensor"]["Flags"] = "OWNED_BY_DML"
    for location, model in {
        "commands[0].bindings.InputTensor": copying(typed, InputTensor={"name": "x", "elementOffset": 0}),
        "commands[0].bindings.OutputTensor": copying(inline, typed),
        "dispatchables.d.bindings.InputTensor": copying(typed, dispatchable=constant, InputTensor=None),
    }.items():
        result = anydml(command, model)
        assert (
            error_locations(result) == [location] and "expected FLOAT32" in result.output and "astype" in result.output
        )


@pytest.mark.parametrize(("second", "locations"), [("FLOAT32", []), ("INT32", ["commands[0].bindings.InputTensor"])])
def test_every_node_of_a_graph_must_read_the_files_type(anydml, second, locations):
    nodes = {"a": (identity(), ["InputTensor"], ["OutputTensor"]), "b": (identity(second), ["InputTensor"], ["z"])}
    Path("graph.bin").write_bytes(serialize(nodes, ["InputTensor"], ["OutputTensor"]))
    graph = {"type": "dmlSerializedGraph", "sourcePath": "graph.bin"}
    result = anydml("run", copying(saved(np.float32([1, 2, 3, 4])), dispatchable=graph))
    assert (error_locations(result) == locations) if locations else (printed(result) == ["1, 2, 3, 4"])


def test_an_image_is_not_read_as_another_type(anydml):
    pytest.importorskip("PIL.Image").new("L", (2, 2)).save("x.png")
    image = floats({"sourcePath": "x.png"}, resampleSize=[1, 1, 2, 2])
    assert error_locations(anydml("run", copying(image, data_type="FLOAT16"))) == ["commands[0].bindings.InputTensor"]


def test_no_offset_may_fall_inside_an_element(anydml):
    x = np.arange(5, dtype=np.float32)
    binding = {"name": "x", "elementOffset": 2, "elementSizeInBytes": 1}
    assert error_locations(anydml("run", copying(saved(x), InputTensor=binding))) == [
        "commands[0].bindings.InputTensor"
    ]
    assert printed(anydml("run", copying(saved(x), InputTensor=binding | {"elementOffset": 4}))) == ["1, 2, 3, 4"]
    shifted = saved(x, sizeInBytes=32, initialValuesOffsetInBytes=2)
    assert error_locations(anydml("run", copying(shifted))) == ["resources.x.initialValuesOffsetInBytes"]


def test_bytes_and_inline_values_are_any_type(anydml):
    x = np.float32([1, 2, 3, 4])
    x.tofile("x.dat")
    for resource in (
        saved(x.view(np.uint8)),
        floats({"sourcePath": "x.dat"}, "FLOAT64"),
        floats(x.view(np.int32).tolist(), "INT32"),
    ):
        assert printed(anydml("run", copying(resource))) == ["1, 2, 3, 4"]


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_any_order_of_elements_and_bytes_is_read_as_row_major(anydml, dtype, axes):
    x = np.arange(24, dtype=dtype).reshape(2, 3, 4).transpose(axes)
    assert printed(anydml("run", resource_model(saved(x)))) == [", ".join(f"{value:g}" for value in x.flat)]


@pytest.mark.parametrize("keys", [{}, {"initialValuesDataType": "UINT8"}])
def test_truth_values_are_uint8(anydml, keys):
    mask = saved(np.array([[True, True], [False, False]]).T, **keys)
    assert printed(anydml("run", copying(mask, data_type="UINT8"))) == ["1, 0, 1, 0"]


def test_a_header_is_never_read_as_numbers(anydml):
    assert printed(anydml("run", copying(saved(np.float32([1, 2, 3, 4]), "x.bin")))) == ["1, 2, 3, 4"]
    np.savez("x.npz", np.float32([1]))
    for model in (
        resource_model(floats({"sourcePath": "x.npz"})),
        resource_model(floats([1]), "writeFile", targetPath="y.NPZ"),
    ):
        result = anydml("run", model)
        assert len(error_locations(result)) == 1 and "an archive of arrays" in result.output
