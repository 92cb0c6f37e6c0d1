"""A block takes some outputs, and walks along the inputs. Triton's pipeline keeps its loads in flight."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .overlap import await_previous, overlapping


class Plan(NamedTuple):
    tokens: int  # 16 go to tl.dot, and fewer are multiplied element by element
    outputs: int
    inputs: int
    warps: int
    stages: int


@triton.jit
def store_outputs(
    out: tl.tensor,
    bias: tl.tensor,
    sums: tl.tensor,
    outputs: tl.tensor,
    stride: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
) -> None:
    """`sums` is [outputs, tokens]."""
    tokens = tl.arange(0, sums.shape[1])[None, :]
    if bias is not None:
        sums += tl.load(bias + outputs, outputs < n).to(tl.float32)[:, None]
    tl.store(
        out + tokens.to(tl.int64) * stride + outputs[:, None], sums, (tokens < m) & (outputs[:, None] < n)
    )


@triton.jit
def kernel(
    out: tl.tensor,
    x: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    strides: tl.tuple,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    TOKENS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    OVERLAPS: tl.constexpr,
) -> None:
    out_stride, x_stride, output_stride, input_stride = strides
    outputs = tl.program_id(0).to(tl.int64) * OUTPUTS + tl.arange(0, OUTPUTS)
    tokens = tl.arange(0, TOKENS).to(tl.int64)
    if TOKENS < 16:
        # Tiles have the sums' three axes from the start, or they would change threads in the loop.
        down, across = outputs[:, None, None], tokens[None, :, None]
        along = tl.arange(0, INPUTS)[None, None, :]
        sums = tl.zeros((OUTPUTS, TOKENS, INPUTS), tl.float32)
    else:
        down, across, along = outputs[:, None], tokens[:, None], tl.arange(0, INPUTS)[None, :]
        sums = tl.zeros((OUTPUTS, TOKENS), tl.float32)
    await_previous(OVERLAPS)
    for first in range(0, K, INPUTS):
        inputs = first + along
        places = down * output_stride + inputs.to(tl.int64) * input_stride
        tile = tl.load(weights + places, (down < n) & (inputs < K), 0, eviction_policy="evict_first")
        rows = tl.load(x + across * x_stride + inputs, (across < m) & (inputs < K), 0)
        if TOKENS < 16:
            sums += tile.to(tl.float32) * rows.to(tl.float32)
        else:
            sums = tl.dot(tile, tl.trans(rows), sums, input_precision="ieee")
    store_outputs(out, bias, tl.sum(sums, 2) if TOKENS < 16 else sums, outputs, out_stride, m, n)


def shared_memory_of(tensor: Tensor) -> int:
    """The bytes that a block can have on its GPU."""
    gpu: Any = torch.cuda.get_device_properties(tensor.device) if tensor.is_cuda else None
    return int(gpu.shared_memory_per_block_optin) if gpu else 0


def plan_for(m: int, n: int, k: int, element_bytes: int, is_kn: bool, shared_bytes: int) -> Plan:
    if m == 1 and not is_kn:  # many small blocks, which leave no multiprocessor idle at the end
        if k * element_bytes % 16 != 0:  # loads of one element each, so more rows have to be in flight
            return Plan(1, 8, 512, 8, 1)
        inputs = min(triton.next_power_of_2(k), 16384)
        return Plan(1, 4, inputs, 4, 1) if inputs <= 1024 else Plan(1, 1, inputs, min(inputs // 512, 16), 1)
    if element_bytes == 4:  # tl.dot has only FMAs for it, with both operands read from shared memory
        return Plan(4, 4, 256, 2, 1) if m <= 4 and not is_kn else Plan(16, 32, 32, 1, 4)
    stages = 6 if shared_bytes > 128 * 1024 else 4  # of 20 KB each
    return Plan(16, 64, 128, 4, stages) if is_kn else Plan(16, 32, 128, 2, 4)


def linear(out: Tensor, x: Tensor, weights: Tensor, bias: Tensor | None, is_kn: bool) -> None:
    (m, n), k = out.shape, x.shape[1]
    shared_bytes = shared_memory_of(out)
    plan = plan_for(m, n, k, x.element_size(), is_kn, shared_bytes)
    strides = (out.stride(0), x.stride(0), *(weights.T if is_kn else weights).stride())
    kernel[(triton.cdiv(n, plan.outputs),)](
        out,
        x,
        weights,
        bias,
        strides,
        m,
        n,
        k,
        plan.tokens,
        plan.outputs,
        plan.inputs,
        num_warps=plan.warps,
        num_stages=plan.stages,
        **overlapping(out),
    )
