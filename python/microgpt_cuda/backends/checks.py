"""What the CUDA operators refuse in C++, for the backends that never get there."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from ..errors import ArgumentError

FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def as_torch(tensor: Any) -> Any:
    if tensor is None:
        return None
    return tensor.detach() if isinstance(tensor, torch.Tensor) else from_dlpack(tensor)


class Checker:
    """The first tensor that has an axis gives its size, and the later ones must agree."""

    def __init__(self, operation: str, tensors: Mapping[str, Any]) -> None:
        self.operation = operation
        self.tensors = tensors
        self.sizes: dict[str, int] = {}

    def require(self, holds: bool, cause: str) -> None:
        if not holds:
            raise ArgumentError(f"{self.operation}: {cause}")

    def needs(self, name: str, axes: str, types: list[torch.dtype]) -> torch.dtype:
        """Returns its type."""
        tensor = self.tensors[name]
        self.require(tensor is not None, f"{name} is None")
        names = " or ".join(map(str, types))
        self.require(
            tensor.dtype in types, f"{name} is {tensor.dtype}, but must be {names}".replace("torch.", "")
        )
        shape, strides = list(tensor.shape), list(tensor.stride())
        self.sizes = dict(zip(axes.split(", "), shape, strict=False)) | self.sizes
        wanted = [self.sizes.get(axis, axis) for axis in axes.split(", ")]
        self.require(shape == wanted, f"{name} has shape {shape}, but must be [{axes}], here {wanted}")
        is_packed = tensor.is_contiguous() or (
            len(shape) > 1 and tensor[0].is_contiguous() and strides[0] >= tensor[0].numel()
        )
        self.require(is_packed, f"{name} has strides {strides} for its shape {shape}; make it contiguous")
        dtype: torch.dtype = tensor.dtype
        return dtype

    def takes(self, name: str, axes: str, types: list[torch.dtype]) -> None:
        if self.tensors[name] is not None:
            self.needs(name, axes, types)


def residual_norm(check: Checker, centres: bool, epsilon: float) -> None:
    element = check.needs("out", "rows, width", FLOATS)
    check.needs("x", "rows, width", [element])
    for name in ("residual", "new_residual"):
        check.takes(name, "rows, width", [element, torch.float32])
    for name in ("gain", "bias"):
        check.takes(name, "width", [element])
    check.require(1 <= check.sizes["width"] <= 32768, "the width of out must be from 1 to 32768")
    check.require(epsilon >= 0, f"epsilon is {epsilon}, but must be 0 or more")


def projection(check: Checker, types: list[torch.dtype]) -> torch.dtype:
    element = check.needs("x", "M, K", types)
    check.needs("out", "M, N", [element, torch.float32])
    check.takes("bias", "N", [element])
    check.require(
        check.sizes["M"] <= 16 and check.sizes["K"] >= 1, "x must have up to 16 rows, and some columns"
    )
    return element


def linear(check: Checker, is_kn: bool) -> None:
    check.needs("weights", "K, N" if is_kn else "N, K", [projection(check, FLOATS)])


def linear_w4(check: Checker, group_size: int) -> None:
    projection(check, FLOATS[1:])
    is_power = group_size >= 64 and group_size.bit_count() == 1
    check.require(is_power, f"group_size is {group_size}, but must be a power of two from 64 up")
    bands, inputs = -(-check.sizes["N"] // 16), check.sizes["K"]
    check.sizes |= {
        "code words": 128 * bands * -(-inputs // 64),
        "group words": 16 * bands * -(-inputs // group_size),
    }
    for name in ("code", "group"):
        check.needs(f"{name}s", f"{name} words", [torch.int32])
        check.require(check.tensors[f"{name}s"].data_ptr() % 16 == 0, f"{name}s must be aligned to 16 bytes")


def rope_append(check: Checker, is_hnd: bool, *_settings: float) -> None:
    element = check.needs("queries", "tokens, query heads, head size", FLOATS)
    check.needs("out", "tokens, query heads, head size", [element])
    page = "heads, page size" if is_hnd else "page size, heads"
    for name in ("keys", "values"):
        check.needs(name, "tokens, heads, head size", [element])
        check.needs(f"cache.{name}", f"pages, {page}, head size", [element])
    check.needs("cache.table", "sequences, pages of each", [torch.int32])
    check.needs("positions", "tokens", [torch.int32])
    check.takes("sequences", "tokens", [torch.int32])
    check.takes("frequencies", "pairs", [torch.float32])
    if check.tensors["query_gain"] is not None or check.tensors["key_gain"] is not None:
        for name in ("query_gain", "key_gain"):
            check.needs(name, "head size", [element])
    sizes = check.sizes
    check.require(sizes["query heads"] >= 1, "queries has no heads, which only the backend 'cuda' takes")
    check.require(
        min(sizes["heads"], sizes["page size"], sizes["head size"]) >= 1, "the cache's pages are empty"
    )
    check.require(
        2 * sizes.get("pairs", 0) <= sizes["head size"], "frequencies has more than a head has pairs"
    )
    is_implied = sizes["sequences"] in (1, sizes["tokens"]) or sizes["tokens"] == 0
    check.require(
        is_implied or check.tensors["sequences"] is not None,
        "sequences is None, but cache.table has several rows",
    )
