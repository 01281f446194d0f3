"""Attention in encoders, over a long sequence, and in a decoder with grouped heads and a cache."""

import functools

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import anydml as dml
from bench.families.workload import Job, Workload
from bench.operands import apply
from bench.peers.onnx_node import OnnxNode


def by_head(sequence, heads):
    return sequence.unflatten(2, (heads, -1)).transpose(1, 2)


def each_kernel(on, *ways):
    """On the GPU, PyTorch's own choice of kernel is not always its fastest."""

    def forced(way, backend):
        def run():
            with sdpa_kernel(backend):
                return way()

        return run

    backends = (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
    return [*ways, *(forced(way, backend) for way in ways for backend in backends if on.is_gpu)]


def encoder(on, batches, length, heads, head_size, dtype, is_padded=False):
    batch = on.pick(*batches)
    query, key, value = (on.random((batch, length, heads * head_size), dtype, low=-2, high=2) for _ in range(3))
    lengths = on.random((batch,), "int32", low=length // 2, high=length) if is_padded else None
    kept = (torch.arange(length, device=on.device) < lengths[:, None])[:, None, None] if is_padded else None
    mask = {"mask_type": "key_sequence_length"} if is_padded else {}
    operands = [by_head(part, heads) for part in (query, key, value)]
    return Job(
        apply(dml.ops.MultiheadAttention, query, key, value, *[None] * 4, lengths, head_count=heads, **mask),
        torch=each_kernel(on, lambda: scaled_dot_product_attention(*operands, kept).transpose(1, 2)),
        onnx=OnnxNode("MultiHeadAttention", query, key, value, None, lengths, domain="com.microsoft", num_heads=heads),
    )


def decoder(on, batches, queries, past, dtype):
    """The heads of Llama 3 8B. The ONNX peers are spared the update, and see only the part of the cache in use."""
    batch, heads, groups, head_size, total = on.pick(*batches), 32, 8, 128, past + queries
    query, key, value = (
        on.random((batch, queries, n * head_size), dtype, low=-2, high=2) for n in (heads, groups, groups)
    )
    caches = on.random((2, batch, groups, 2 * total, head_size), dtype, low=-2, high=2)
    keys, values = caches[:, :, :, :total]
    # One token's heads can pass for a sequence of queries, which spares the peers reading each key four times.
    as_sequence = query.view(batch, groups, -1, head_size)

    def update():
        keys[:, :, past:], values[:, :, past:] = by_head(key, groups), by_head(value, groups)

    def grouped():
        update()
        result = scaled_dot_product_attention(by_head(query, heads), keys, values, is_causal=not past, enable_gqa=True)
        return result.transpose(1, 2)

    def regrouped():
        update()
        return scaled_dot_product_attention(as_sequence, keys, values)

    update()
    lengths, counts = on.tensor([past] * batch, "int32"), {"query_head_count": heads, "key_value_head_count": groups}
    ours = apply(dml.ops.MultiheadAttention1, query, key, value, *[None] * 8, lengths, **counts, cache_length=2 * total)
    ours.inputs.update(OutputPresentKeyTensor=caches[0], OutputPresentValueTensor=caches[1])
    if past:
        node = OnnxNode("Attention", as_sequence, keys, values, opset=23)
        return Job(ours, torch=each_kernel(on, grouped, regrouped), onnx=node)
    node = OnnxNode("Attention", query, key, value, opset=23, q_num_heads=heads, kv_num_heads=groups, is_causal=1)
    return Job(ours, torch=each_kernel(on, grouped), onnx=node)


# Batch sizes are for the CPU, and for the GPU.
CASES = {
    "bert-128": (encoder, (4, 32), 128, 12, 64),
    "bert-512": (encoder, (1, 16), 512, 12, 64),
    "bert-512-padded": (functools.partial(encoder, is_padded=True), (2, 16), 512, 12, 64),
    "long-4096": (encoder, (1, 4), 4096, 4, 128),
    "prompt-512": (decoder, (1, 8), 512, 0),
    "one-token-2048": (decoder, (1, 1), 1, 2047),
    "one-token-4096-batched": (decoder, (2, 16), 1, 4095),
}
REQUIRED = {("long-4096", "float16"): 0.9}
WORKLOADS = [
    Workload(f"{name}/{dtype}", *case, dtype, required=REQUIRED.get((name, dtype), 0.8), devices=devices)
    for name, case in CASES.items()
    for dtype, devices in (("float32", ("cpu", "cuda")), ("float16", ("cuda",)))
]
