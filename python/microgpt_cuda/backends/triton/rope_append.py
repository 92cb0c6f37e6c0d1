"""A block takes some heads of one token, which share its sines and cosines."""

import triton
import triton.language as tl
from torch import Tensor

from .overlap import await_previous, overlapping


@triton.jit
def rotate(
    source: tl.tensor,
    target: tl.tensor,
    is_real: tl.tensor,
    gain: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    epsilon: tl.tensor,
    SIZE: tl.constexpr,
    PAIRS: tl.constexpr,
    BLOCK: tl.constexpr,
    INTERLEAVES: tl.constexpr,
) -> None:
    """`source`, `target` and `is_real` are [heads, 1]. A head is its pairs' two sides, and the rest."""
    pairs = tl.arange(0, cosines.shape[0])[None, :]
    first = 2 * pairs if INTERLEAVES else pairs
    second = first + (1 if INTERLEAVES else PAIRS)
    others = 2 * PAIRS + tl.arange(0, BLOCK if 2 * PAIRS < SIZE else 1)[None, :]
    turns, stays = is_real & (pairs < PAIRS), is_real & (others < SIZE)
    a = tl.load(source + first, turns, 0).to(tl.float32)
    b = tl.load(source + second, turns, 0).to(tl.float32)
    rest = tl.load(source + others, stays, 0).to(tl.float32)
    if gain is not None:
        scale = tl.rsqrt((tl.sum(a * a + b * b, 1) + tl.sum(rest * rest, 1)) / SIZE + epsilon)[:, None]
        a *= scale * tl.load(gain + first, pairs < PAIRS).to(tl.float32)
        b *= scale * tl.load(gain + second, pairs < PAIRS).to(tl.float32)
        rest *= scale * tl.load(gain + others, others < SIZE).to(tl.float32)
    tl.store(target + first, a * cosines - b * sines, turns)
    tl.store(target + second, b * cosines + a * sines, turns)
    tl.store(target + others, rest, stays)


@triton.jit
def kernel(
    rows: tl.tuple,
    row_strides: tl.tuple,
    caches: tl.tuple,
    cache_strides: tl.tuple,
    table: tl.tensor,
    sizes: tl.tuple,
    positions: tl.tensor,
    sequences: tl.tensor,
    frequencies: tl.tensor,
    query_gain: tl.tensor,
    key_gain: tl.tensor,
    amplitude: tl.tensor,
    epsilon: tl.tensor,
    SIZE: tl.constexpr,
    PAIRS: tl.constexpr,
    PAIR_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
    HEADS: tl.constexpr,
    INTERLEAVES: tl.constexpr,
    OVERLAPS: tl.constexpr,
) -> None:
    out, queries, keys, values = rows
    key_page_stride, value_page_stride, slot_stride, head_stride, table_stride = cache_strides
    query_heads, kv_heads, pages, page_size, table_rows, table_columns = sizes
    token = tl.program_id(0).to(tl.int64)
    heads = tl.program_id(1) * HEADS + tl.arange(0, HEADS)[:, None]
    pairs = tl.arange(0, PAIR_BLOCK)
    await_previous(OVERLAPS)

    position = tl.load(positions + token)
    sequence = (
        tl.minimum(token, table_rows - 1) if sequences is None else tl.load(sequences + token).to(tl.int64)
    )
    is_listed = (
        (sequence >= 0) & (sequence < table_rows) & (position >= 0) & (position // page_size < table_columns)
    )
    page = tl.load(table + sequence * table_stride + position // page_size, is_listed, -1).to(tl.int64)
    angles = position.to(tl.float32) * tl.load(frequencies + pairs, pairs < PAIRS, 0).to(tl.float32)
    cosines, sines = amplitude * tl.cos(angles), amplitude * tl.sin(angles)

    source, target = queries + token * row_strides[1], out + token * row_strides[0]
    rotate(
        source + heads * SIZE,
        target + heads * SIZE,
        heads < query_heads,
        query_gain,
        cosines,
        sines,
        epsilon,
        SIZE,
        PAIRS,
        BLOCK,
        INTERLEAVES,
    )
    is_cached = heads < tl.where((page >= 0) & (page < pages), kv_heads, 0)
    places = position % page_size * slot_stride + heads * head_stride
    source, target = keys + token * row_strides[2], caches[0] + page * key_page_stride
    rotate(
        source + heads * SIZE,
        target + places,
        is_cached,
        key_gain,
        cosines,
        sines,
        epsilon,
        SIZE,
        PAIRS,
        BLOCK,
        INTERLEAVES,
    )
    columns = tl.arange(0, BLOCK)[None, :]
    copied = tl.load(values + token * row_strides[3] + heads * SIZE + columns, is_cached & (columns < SIZE))
    tl.store(caches[1] + page * value_page_stride + places + columns, copied, is_cached & (columns < SIZE))


def plan_for(tokens: int) -> tuple[int, int]:
    """A block's heads and warps. Few tokens need more blocks, and many need fewer sines."""
    return (8, 2) if tokens <= 64 else (16, 2)


def rope_append(
    out: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    cache_keys: Tensor,
    cache_values: Tensor,
    cache_table: Tensor,
    positions: Tensor,
    sequences: Tensor | None,
    frequencies: Tensor | None,
    query_gain: Tensor | None,
    key_gain: Tensor | None,
    is_hnd: bool,
    interleaves: bool,
    amplitude: float,
    epsilon: float,
) -> None:
    (tokens, query_heads, size), kv_heads = queries.shape, keys.shape[1]
    rows = out, queries, keys, values
    page_size = cache_keys.shape[2 if is_hnd else 1]
    inside_page = (size, page_size * size) if is_hnd else (kv_heads * size, size)
    cache_strides = cache_keys.stride(0), cache_values.stride(0), *inside_page, cache_table.stride(0)
    sizes = query_heads, kv_heads, len(cache_keys), page_size, *cache_table.shape
    pairs = 0 if frequencies is None else len(frequencies)
    blocks = triton.next_power_of_2(max(pairs, 1)), triton.next_power_of_2(size)
    heads, warps = plan_for(tokens)
    kernel[tokens, triton.cdiv(max(query_heads, kv_heads), heads)](
        rows,
        tuple(each.stride(0) for each in rows),
        (cache_keys, cache_values),
        cache_strides,
        cache_table,
        sizes,
        positions,
        sequences,
        frequencies if pairs else positions,  # none of which is then read
        query_gain,
        key_gain,
        float(amplitude),
        float(epsilon),
        size,
        pairs,
        *blocks,
        heads,
        interleaves,
        num_warps=warps,
        **overlapping(out),
    )
