"""The operators on regions of interest, by DirectML's documented pseudocode. Gradients come from autograd.

tests/ops/resampling/test_regions.py checks `roi_pool` and `roi_align` against ONNX Runtime.
"""

import dataclasses
import math

import numpy as np
import torch

from anydml import ops
from tests.support.accuracy import epsilon, wide
from tests.support.layouts import fit
from tests.support.oracles import Case, oracle
from tests.support.oracles.windows import fields_of


def roi_pool(x, regions, scale, height, width):
    output = np.zeros((len(regions), x.shape[1], height, width))
    for result, (image, *corners) in zip(output, regions.astype(float), strict=True):
        x1, y1, x2, y2 = (int(math.copysign(math.floor(abs(c * scale) + 0.5), c * scale)) for c in corners)
        for i, j in np.ndindex(height, width):
            cells = (
                slice(max(k * size // n + start, 0), max(-(-(k + 1) * size // n) + start, 0))
                for k, n, start, size in [(i, height, y1, max(y2 - y1 + 1, 1)), (j, width, x1, max(x2 - x1 + 1, 1))]
            )
            pixels = x[(int(np.clip(image, 0, len(x) - 1)), slice(None), *cells)].astype(float)
            result[:, i, j] = pixels.max((1, 2)) if pixels.size else 0
    return output


def _samples(desc, start, end, length, outputs):
    """The coordinates of the samples on one axis, and which are in bounds, both by output and sample."""
    size = end - start
    wanted = math.ceil(abs(size.item()) / outputs)
    count = min(max(wanted, desc.MinimumSamplesPerOutput, 1), desc.MaximumSamplesPerOutput)
    gaps, numbers = outputs * count - desc.AlignRegionsToCorners, wide(np.arange(outputs * count))
    along = (numbers - desc.OutputPixelOffset) / gaps if gaps else numbers + 0.5
    coordinates = (start + along * size - desc.InputPixelOffset).reshape(outputs, count)
    margin = desc.InputPixelOffset if desc.AlignRegionsToCorners else 1
    return coordinates, (coordinates >= -margin) & (coordinates <= length - 1 + margin)


def _grids(desc, region, lengths, outputs):
    x1, y1, x2, y2 = region * wide([desc.SpatialScaleX, desc.SpatialScaleY] * 2)
    return _samples(desc, y1, y2, lengths[0], outputs[0]), _samples(desc, x1, x2, lengths[1], outputs[1])


def _sampled(desc, image, region, outputs):
    """The samples of one region, by channel, output row, output column and sample."""
    (ys, rows_inside), (xs, columns_inside) = _grids(desc, region, image.shape[1:], outputs)
    for coordinates in ys, xs:
        image, clamped = image.movedim(1, -1), coordinates.clamp(0, image.shape[1] - 1)
        if desc.InterpolationMode.name == "LINEAR":
            image = torch.lerp(image[..., clamped.floor().long()], image[..., clamped.ceil().long()], clamped % 1)
        else:
            image = image[..., (clamped + 0.5).floor().long()] + 0 * clamped
    inside = rows_inside[:, :, None, None] & columns_inside
    return torch.where(inside, image, getattr(desc, "OutOfBoundsInputValue", 0)).transpose(2, 3).flatten(3)


def roi_align(desc, x, regions, images, outputs):
    pairs = zip(regions, np.minimum(images.ravel(), len(x) - 1), strict=True)
    samples = (_sampled(desc, x[int(image)], region, outputs) for region, image in pairs)
    return torch.stack([s.max(-1).values if desc.ReductionFunction.name == "MAX" else s.mean(-1) for s in samples])


def _draw_regions(draw, desc, lengths, outputs):
    """Random regions, some inverted or partly outside the image.

    No sample is so near a whole or half pixel that rounding would matter.
    """
    regions, scales = [], np.array([desc.SpatialScaleX, desc.SpatialScaleY] * 2)
    dtype = draw.values(desc.ROITensor).dtype
    while len(regions) < desc.ROITensor.Sizes[-2]:
        region = (draw.rng.uniform(-0.3, 1.3, 4) * np.tile(lengths[::-1], 2) / scales).astype(dtype)
        coordinates = torch.cat([c.flatten() for c, _ in _grids(desc, wide(region), lengths, outputs)])
        if (2 * coordinates - (2 * coordinates).round()).abs().min() > 1e-4:
            regions.append(region)
    return np.stack(regions).reshape(desc.ROITensor.Sizes)


@oracle(ops.RoiAlign, ops.RoiAlign1, ops.RoiAlignGrad)
def aligning(draw, kind, sizes=None, count=None):
    sizes, dtype, count = sizes or draw.sizes(4, most=3000), draw.data_type(kind), count or draw.pick([3, 1, 2, 5, 35])
    outputs, is_gradient = (draw.pick([2, 1, 3, 7]), draw.pick([3, 1, 2, 7])), kind is ops.RoiAlignGrad
    crops, regions_sizes = (count, sizes[1], *outputs), (1, 1, count, 4)[-draw.rank(range(2, 5)) :]
    index_type = "uint32" if is_gradient else draw.pick(["uint32", "uint64"])
    fewest, most = draw.pick([(1, 2**32 - 1), (2, 2), (1, 1), (0, 3)])
    function, wanted = draw.pick(["average", "average", "max"]), draw.pick(["both", "pixels", "pixels", "regions"])
    has_input = not is_gradient or function == "max" or wanted != "pixels" or draw.chance()
    desc = fields_of(
        kind,
        InputTensor=draw.input(dtype, sizes) if has_input else None,
        InputGradientTensor=draw.input(dtype, crops),
        ROITensor=draw.output(dtype, regions_sizes),
        BatchIndicesTensor=draw.input(index_type, (1, 1, 1, count)[-draw.rank(range(1, 5)) :]),
        OutputTensor=draw.output(dtype, crops),
        OutputGradientTensor=draw.output(dtype, sizes) if wanted != "regions" else None,
        OutputROIGradientTensor=draw.output(dtype, regions_sizes) if wanted != "pixels" else None,
        ReductionFunction=function,
        InterpolationMode=draw.pick(["linear", "linear", "nearest_neighbor"]),
        SpatialScaleX=draw.pick([1, 0.25, 1.7]),
        SpatialScaleY=draw.pick([1, 0.0625, 0.3]),
        InputPixelOffset=draw.pick([0.5, 0]),
        OutputPixelOffset=draw.pick([-0.5, 0]),
        OutOfBoundsInputValue=draw.pick([0, 1.5, -2]),
        MinimumSamplesPerOutput=fewest,
        MaximumSamplesPerOutput=most,
        AlignRegionsToCorners=draw.pick([False, True]),
    )
    # Without broadcasting, whose equal samples would leave the choice of a maximum to rounding.
    if has_input and is_gradient and function == "max":
        desc = dataclasses.replace(desc, InputTensor=draw.output(dtype, sizes))
    inputs = {
        name: draw.values(desc.tensor(name))
        for name in ("InputTensor", "InputGradientTensor")
        if name in desc.tensors()
    }
    inputs["BatchIndicesTensor"] = images = draw.values(desc.BatchIndicesTensor, 0, sizes[0] - 1)
    inputs["ROITensor"] = _draw_regions(draw, desc, sizes[2:], outputs)
    x = wide(inputs.get("InputTensor", np.zeros(sizes))).requires_grad_()
    regions = wide(inputs["ROITensor"]).requires_grad_()
    y = roi_align(desc, x, regions.reshape(-1, 4), images, outputs)
    # A coordinate errs by an epsilon of its size, and so does each weight. A sum has about as many terms on each axis.
    unit, peak = (4 + sum(sizes[2:])) * epsilon(dtype), max(x.detach().abs().max().item(), 2)
    if not is_gradient:
        return Case(desc, inputs, {"OutputTensor": y.detach()}, {"OutputTensor": unit * peak})
    dy = wide(inputs["InputGradientTensor"])
    (pixels, corners), (magnitude, _) = (
        torch.autograd.grad(y, [x, regions], g, retain_graph=True) for g in (dy, dy.abs())
    )
    per_region = dy.abs().sum((1, 2, 3)).reshape(*regions_sizes[:-1], 1)
    expected = {"OutputGradientTensor": pixels, "OutputROIGradientTensor": corners}
    errors = {
        "OutputGradientTensor": unit * (magnitude + dy.abs().max()),
        "OutputROIGradientTensor": unit * peak * per_region * max(desc.SpatialScaleX, desc.SpatialScaleY),
    }
    return Case(desc, inputs, {name: value for name, value in expected.items() if desc.tensor(name)}, errors)


@oracle(ops.RoiPooling)
def pooling(draw, kind, sizes=None, count=None):
    sizes, dtype, count = sizes or draw.sizes(4, most=3000), draw.data_type(kind), count or draw.pick([3, 1, 2, 17])
    height, width, scale = draw.pick([2, 1, 3, 7]), draw.pick([3, 1, 2, 7]), draw.pick([1, 0.5, 0.0625])
    desc = kind(
        InputTensor=draw.input(dtype, sizes),
        ROITensor=draw.input(dtype, (1, 1, count, 5)),
        OutputTensor=draw.output(dtype, (count, sizes[1], height, width)),
        SpatialScale=scale,
        PooledSize=draw.pick([(width, height), (height, width)]),
    )
    corners = np.sort(draw.rng.uniform(-0.3, 1.3, (count, 2, 2)), 1).reshape(-1, 4) * np.tile(sizes[:1:-1], 2) / scale
    regions = fit(desc.ROITensor, np.column_stack([draw.rng.integers(sizes[0], size=count), corners.round()]))
    x = draw.values(desc.InputTensor)
    expected = roi_pool(x, regions[0, 0], scale, height, width)
    return Case(desc, {"InputTensor": x, "ROITensor": regions}, {"OutputTensor": expected})
