"""The CUDA operators, for tensors of PyTorch, CuPy or any other library that has DLPack.

Each writes into its first arguments, copies nothing, and only enqueues, so a CUDA graph can capture it.
None records gradients. A tensor's first axis may have any stride, and the others must be contiguous.
Elements are float32, float16 or bfloat16, the same throughout a call unless it says otherwise.
Ids, positions and tables are int32.

`stream` is a PyTorch or CuPy stream, or a handle. Left out, it is the current one of the output's library.
`workspace` is a uint8 tensor for an operator's own use, which operators on one stream can share. Without
one, those that need it allocate on the stream.

Four have a `backend`: the same operator in CUDA C++, Triton or CuTe DSL. The last two need the package's
extra of that name, and compile at the first call with each form of tensors. They use no workspace.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _core
from ._tensors import Tensor, borrow
from .backends import run
from .errors import ArgumentError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

__all__ = [
    "PagedCache",
    "attention",
    "linear",
    "linear_w4",
    "pack_int4",
    "residual_norm",
    "rope_append",
    "sample",
    "softmax_top_k",
]


Backend = Literal["cuda", "triton", "cute"]


class PagedCache(NamedTuple):
    """One layer's keys and values, in pages that a table hands out to sequences."""

    keys: Tensor
    """[pages, page size, heads, head size], or for "hnd" [pages, heads, page size, head size]."""
    values: Tensor
    table: Tensor
    """[sequences, pages of each]: the page for each page size of positions."""
    layout: Literal["nhd", "hnd"] = "nhd"


def _is_second(name: str, value: str, first: str, second: str) -> bool:
    if value not in (first, second):
        raise ArgumentError(f"{name} is {value!r}, but must be {first!r} or {second!r}")
    return value == second


def _parts(cache: PagedCache) -> dict[str, Tensor]:
    return {"cache.keys": cache.keys, "cache.values": cache.values, "cache.table": cache.table}


def residual_norm(
    out: Tensor,
    x: Tensor,
    residual: Tensor | None = None,
    *,
    new_residual: Tensor | None = None,
    gain: Tensor | None = None,
    bias: Tensor | None = None,
    kind: Literal["rms", "layer"] = "rms",
    epsilon: float = 1e-5,
    stream: object = None,
    backend: Backend = "cuda",
) -> None:
    """`new_residual` = `x` + `residual`, and `out` = the norm of that, times `gain`, plus `bias`.

    All are [rows, width], but for `gain` and `bias`, which are [width]. An output may be an input.
    The two residuals may be float32 beside 16-bit rows.
    """
    tensors = dict(out=out, x=x, residual=residual, new_residual=new_residual, gain=gain, bias=bias)
    run(backend, "residual_norm", stream, tensors, _is_second("kind", kind, "rms", "layer"), epsilon)


def linear(
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    layout: Literal["nk", "kn"] = "nk",
    workspace: Tensor | None = None,
    stream: object = None,
    backend: Backend = "cuda",
) -> None:
    """`out` [M, N] = `x` [M, K] times `weights`, plus `bias` [N], for M up to 16.

    The weights are [N, K] as in torch.nn.Linear, or [K, N] for "kn". `out` may be float32 beside 16-bit
    inputs, and must not overlap them.
    """
    tensors = dict(out=out, x=x, weights=weights, bias=bias, workspace=workspace)
    run(backend, "linear", stream, tensors, _is_second("layout", layout, "nk", "kn"))


def pack_int4(weights: ArrayLike, group_size: int = 128) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Rounds `weights` [N, K] to 4 bits, on the CPU. Returns `codes` and `groups`, to be moved to the GPU.

    Each `group_size` inputs of a row share a scale and a zero. That is a power of two from 64 up.
    """
    import numpy as np  # it takes longer to import than all the rest

    matrix = np.ascontiguousarray(weights, dtype=np.float32)
    if matrix.ndim != 2:
        raise ArgumentError(f"pack_int4: weights has shape {list(matrix.shape)}, but must be [N, K]")
    return _core.pack_int4(matrix, group_size)


def linear_w4(
    out: Tensor,
    x: Tensor,
    codes: Tensor,
    groups: Tensor,
    bias: Tensor | None = None,
    *,
    group_size: int = 128,
    workspace: Tensor | None = None,
    stream: object = None,
    backend: Backend = "cuda",
) -> None:
    """`linear` with the weights that `pack_int4` made with this `group_size`. `x` has 16 bits."""
    tensors = dict(out=out, x=x, codes=codes, groups=groups, bias=bias, workspace=workspace)
    run(backend, "linear_w4", stream, tensors, group_size)


def rope_append(
    out: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    cache: PagedCache,
    positions: Tensor,
    frequencies: Tensor | None,
    *,
    sequences: Tensor | None = None,
    pairing: Literal["half_split", "interleaved"] = "half_split",
    amplitude: float = 1,
    query_gain: Tensor | None = None,
    key_gain: Tensor | None = None,
    epsilon: float = 1e-6,
    stream: object = None,
    backend: Backend = "cuda",
) -> None:
    """Rotates `queries` into `out`, which may be the same, and caches the rotated `keys` and the `values`.

    Those four are [tokens, heads, head size]. `positions` and `sequences` are [tokens]. A sequence is a
    row of the cache's table, and they may be left out if that has one row, or one for each token.
    Pair i of a head turns by position x `frequencies[i]`, which are float32, and is multiplied by
    `amplitude`. With the gains, [head size], each head of queries and keys first goes through RMSNorm.
    """
    heads = dict(out=out, queries=queries, keys=keys, values=values)
    places = dict(positions=positions, sequences=sequences, frequencies=frequencies)
    tensors = heads | _parts(cache) | places | dict(query_gain=query_gain, key_gain=key_gain)
    is_hnd = _is_second("cache.layout", cache.layout, "nhd", "hnd")
    interleaves = _is_second("pairing", pairing, "half_split", "interleaved")
    run(backend, "rope_append", stream, tensors, is_hnd, interleaves, amplitude, epsilon)


def attention(
    out: Tensor,
    queries: Tensor,
    cache: PagedCache,
    positions: Tensor,
    *,
    sequences: Tensor | None = None,
    scale: float | None = None,
    context: int | None = None,
    window: int = 0,
    run_starts: Tensor | None = None,
    longest_run: int | None = None,
    workspace: Tensor | None = None,
    stream: object = None,
) -> None:
    """Causal attention of `queries` [tokens, heads, head size] over what `rope_append` has put in the cache.

    `scale` is 1 / sqrt(head size) unless it is given. `context` is a bound above every position; a lower
    one than the table's saves time. With a `window`, a token sees only that many positions.
    Prompts are faster as runs of consecutive positions: `run_starts` has each one's first token and then
    the number of tokens, and `longest_run` is a bound on their lengths.
    """
    tensors = dict(
        out=out,
        queries=queries,
        positions=positions,
        sequences=sequences,
        run_starts=run_starts,
        workspace=workspace,
    )
    is_hnd = _is_second("cache.layout", cache.layout, "nhd", "hnd")
    borrow("attention", stream, tensors | _parts(cache)).attention(
        is_hnd, scale, context, window, longest_run
    )


def softmax_top_k(
    ids: Tensor,
    probabilities: Tensor,
    logits: Tensor,
    *,
    workspace: Tensor | None = None,
    stream: object = None,
) -> None:
    """For each row of `logits`, its k best `ids` in order, and their float32 `probabilities`.

    Both outputs are [rows, k], with k up to 256.
    """
    tensors = dict(ids=ids, probabilities=probabilities, logits=logits, workspace=workspace)
    borrow("softmax_top_k", stream, tensors).softmax_top_k()


def sample(
    tokens: Tensor,
    logits: Tensor,
    draws: Tensor,
    *,
    temperature: float = 1,
    top_k: int = 0,
    top_p: float = 1,
    min_p: float = 0,
    seed: int = 0,
    workspace: Tensor | None = None,
    stream: object = None,
) -> None:
    """Draws `tokens` [rows] from `logits` [rows, vocabulary], by the engine's rule.

    `draws` is int64 [rows, 2]: each row's sample number and position, which with the seed fix its noise.
    It is read on the GPU, so each replay of a graph can draw anew. A row with a NaN gives -1.
    """
    tensors = dict(tokens=tokens, logits=logits, draws=draws, workspace=workspace)
    borrow("sample", stream, tensors).sample(temperature, top_k, top_p, min_p, seed)
