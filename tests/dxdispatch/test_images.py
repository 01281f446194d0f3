"""Images as initial values, and as what writeFile writes."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import error_locations, floats, printed, resource_model

Image = pytest.importorskip("PIL.Image")

PIXELS = np.uint8([[[255, 0, 51, 255], [0, 102, 255, 51]]])  # one row of two


def from_image(name="in.png", sizes=(1, 3, 1, 2), data_type="FLOAT32", **keys):
    return floats({"sourcePath": name}, data_type, resampleSize=sizes, **keys)


def values_of(anydml, resource):
    return np.array(printed(anydml("run", resource_model(resource)))[0].split(", "), float)


@pytest.mark.parametrize(
    ("channels", "planes"),
    [(3, [1, 0, 0, 0.4, 0.2, 1]), (4, [1, 0, 0, 0.4, 0.2, 1, 1, 0.2]), (1, [82 / 255, 89 / 255])],
)
@pytest.mark.parametrize("data_type", ["FLOAT32", "FLOAT16"])
def test_an_image_is_read_as_planes(anydml, channels, planes, data_type):
    Image.fromarray(PIXELS).save("in.PNG")
    resource = from_image("in.PNG", (1, channels, 1, 2), data_type, resampleMode="scale")
    np.testing.assert_allclose(values_of(anydml, resource), planes, atol=5e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "save",
    [
        lambda grey: Image.fromarray(grey).save("in.png"),
        lambda grey: Image.fromarray(grey.astype(np.uint16) * 257).save("in.png"),
        lambda grey: Image.fromarray(grey).convert("P").save("in.png", transparency=bytes([9] * 256)),
        lambda grey: Image.fromarray(grey).convert("LA").save("in.png"),
        lambda grey: Image.fromarray(grey).convert("CMYK").save("in.png", "JPEG", quality=100),
    ],
    ids=["grey", "16 bits", "palette", "grey and alpha", "a JPEG file by another name"],
)
def test_images_as_programs_save_them(anydml, save):
    save(np.uint8([[51, 204]]))
    np.testing.assert_allclose(values_of(anydml, from_image()), [0.2, 0.8] * 3, atol=0.005)


def save_png_of_16_bits(pixels, **chunks):
    """Pillow cannot write a 16-bit PNG file in colour. Each row is stored as its difference from the one above."""
    height, width, samples = pixels.shape
    rows = np.diff(pixels.astype(">u2").view(np.uint8).reshape(height, -1), axis=0, prepend=np.uint8(0))
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[samples], 0, 0, 0)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(np.insert(rows, 0, 2, axis=1)), "IEND": b""}
    bodies = [name.encode() + data for name, data in chunks.items()]
    parts = (struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies)
    Path("in.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_a_png_file_of_16_bits_keeps_them(anydml, rng, samples, channels):
    save_png_of_16_bits(pixels := rng.integers(0, 65536, (2, 3, samples)))
    planes = list(np.moveaxis(pixels, 2, 0) / 65535)
    alpha = np.ones((2, 3)) if samples % 2 else planes.pop()
    r, g, b = planes * (3 // len(planes))
    expected = [0.299 * r + 0.587 * g + 0.114 * b] if channels == 1 else [r, g, b, alpha][:channels]
    np.testing.assert_allclose(values_of(anydml, from_image(sizes=(1, channels, 2, 3))), np.ravel(expected), atol=1e-6)


def test_scaling_keeps_16_bits_and_leaves_out_transparent_pixels(anydml):
    save_png_of_16_bits(np.array([[[1, 2, 300], [900, 900, 900]]]), tRNS=struct.pack(">3H", 900, 900, 900))
    values = values_of(anydml, from_image(sizes=(1, 4, 1, 1)))
    np.testing.assert_allclose(values * 65535, [1, 2, 300, 65535 / 2], rtol=1e-5)


@pytest.mark.parametrize(("name", "dtype"), [("in.tif", "<u2"), ("in.tiff", ">u2"), ("in.pgm", "<u2")])
def test_other_grey_images_of_16_bits_keep_them(anydml, name, dtype):
    Image.fromarray(np.array([[255, 40001]], dtype)).save(name)
    np.testing.assert_allclose(values_of(anydml, from_image(name)) * 65535, [255, 40001] * 3, rtol=1e-5)


def test_an_image_is_scaled_to_height_and_width(anydml):
    Image.fromarray(np.uint8(np.broadcast_to(np.arange(64) * 4, (6, 64)))).save("in.jpg", quality=100)
    rows = values_of(anydml, from_image("in.jpg", (1, 1, 2, 16))).reshape(2, 16)
    np.testing.assert_allclose(rows * 255, [np.arange(16) * 16 + 6] * 2, atol=1.5)


@pytest.mark.parametrize(
    ("resource", "field", "message"),
    [
        (floats({"sourcePath": "in.png"}), "resampleSize", "absent"),
        (from_image(sizes=[3, 1, 2]), "resampleSize", "[1, channels, height, width]"),
        (from_image(sizes=[2, 3, 1, 2]), "resampleSize", "[1, channels, height, width]"),
        (from_image(sizes=[1, 2, 1, 2]), "resampleSize", "1, 3 or 4 channels"),
        (from_image(sizes=[1, 3, 0, 2]), "resampleSize", "from 1 to"),
        (from_image(sizes=[1, 3, 1, 2**40]), "resampleSize", "from 1 to"),
        (from_image(sizes=[1, 4, 60000, 60000]), "initialValues", "at most 32 GiB"),
        (from_image(resampleMode="crop"), "resampleMode", '"scale"'),
        (from_image(data_type="UINT8"), "initialValuesDataType", "a type of floats"),
        (from_image(data_type="UNKNOWN"), "initialValuesDataType", "absent"),
        (from_image("absent.png"), "initialValues.sourcePath", "a file that exists"),
        (from_image("cut.png"), "initialValues.sourcePath", "a whole image"),
        (from_image("brush.png"), "initialValues.sourcePath", "a whole image"),
        (from_image("in.EXR"), "initialValues.sourcePath", "format .EXR"),
        (from_image("floats.tif"), "initialValues.sourcePath", "a TIFF image of more than 8 bits"),
        (from_image("deep.ppm"), "initialValues.sourcePath", "a PPM image of more than 8 bits"),
    ],
)
def test_bad_images(anydml, resource, field, message):
    Image.fromarray(PIXELS).save("in.png")
    Image.fromarray(PIXELS[..., :3]).save("brush.png", "PCX")
    Image.fromarray(np.float32([[0.5]])).save("floats.tif")
    Path("deep.ppm").write_bytes(b"P6 1 1 65535\n" + bytes(6))
    Path("in.EXR").write_bytes(bytes(24))
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:45])
    result = anydml("check", resource_model(resource))
    assert error_locations(result) == [f"resources.r.{field}"]
    assert message in result.output


def test_an_image_of_too_many_pixels_is_not_decoded(anydml, monkeypatch):
    Image.fromarray(PIXELS).save("in.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    assert error_locations(anydml("run", resource_model(from_image()))) == ["resources.r.initialValues.sourcePath"]


def test_a_file_with_another_suffix_is_raw_and_says_so(anydml):
    np.float32([2]).tofile("in.dat")
    result = anydml("run", resource_model(from_image("in.dat")))
    assert printed(result) == ["2"] and "resampleSize is ignored" in result.stderr


def writing(values, target, dimensions, data_type="FLOAT32"):
    return resource_model(floats(values, data_type), "writeFile", targetPath=target, dimensions=dimensions)


@pytest.mark.parametrize(
    ("dimensions", "pixels"),
    [
        ([1, 1, 2, 3], [[0, 127, 255], [255, 255, 254]]),
        ([1, 3, 1, 2], [[[0, 255, 255], [127, 255, 254]]]),
        ([1, 4, 1, 1], [[[0, 127, 255, 255]]]),
    ],
)
def test_written_values_are_clamped_and_truncated(anydml, dimensions, pixels):
    assert anydml("run", writing([-1, 0.5, 1, 7, "nan", 0.999], "new/out.png", dimensions)).exit_code == 0
    assert np.asarray(Image.open("new/out.png")).tolist() == pixels


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    "suffix", [".jpeg", ".JPEG", ".jfif", ".Bmp", ".gif", ".tif", ".tiff", ".webp", ".pnm", ".tga"]
)
def test_each_suffix_is_written_and_read_as_its_format(anydml, suffix, channels):
    name = "out" + suffix
    values = [0.2, 0.4, 0.8, 1][:channels]
    sizes = [1, channels, 1, 1]
    assert anydml("run", writing(values, name, sizes)).exit_code == 0
    with Image.open(name) as image:
        assert image.format == Image.registered_extensions()[suffix.lower()]
    np.testing.assert_allclose(values_of(anydml, from_image(name, sizes)), values, atol=0.01)


def test_a_jpeg_file_drops_alpha(anydml):
    assert anydml("run", writing([1, 0.5, 0, 0.1], "out.JPG", [1, 4, 1, 1], "FLOAT16")).exit_code == 0
    image = Image.open("out.JPG")
    assert image.format == "JPEG"
    np.testing.assert_allclose(np.asarray(image, int), [[[255, 127, 0]]], atol=3)


@pytest.mark.parametrize(
    ("model", "field"),
    [
        (writing([0, 0], "out.png", [1, 2, 1, 1]), "dimensions"),
        (writing([0, 0], "out.png", [1, 3, 1, 1]), "dimensions"),
        (writing([0, 0], "out.png", [1, 1, 1, 2], "INT32"), "resource"),
        (writing([0], "out.heic", [1, 1, 1, 1]), "targetPath"),
        (writing({"value": 0, "valueCount": 20000}, "out.webp", [1, 1, 1, 20000]), "targetPath"),
    ],
)
def test_what_cannot_be_an_image(anydml, model, field):
    assert error_locations(anydml("run", model)) == [f"commands[0].{field}"]


def test_without_pillow_the_extra_is_named(anydml, monkeypatch):
    Image.fromarray(PIXELS).save("in.png")
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    for model in resource_model(from_image()), writing([0], "out.png", [1, 1, 1, 1]):
        assert "pip install 'anydml[image]'" in anydml("run", model).stderr
