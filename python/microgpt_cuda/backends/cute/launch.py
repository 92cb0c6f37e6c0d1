"""Compiles a kernel once for each form of its tensors, and launches it on PyTorch's current stream."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cutlass
import torch
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, cute

from ...errors import UnsupportedError

TYPES = {
    torch.float32: cutlass.Float32,
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
    torch.int32: Int32,
}


class Form(NamedTuple):
    """All of a tensor but its address and its first size."""

    type: torch.dtype
    alignment: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Form":
        return Form(tensor.dtype, math.gcd(tensor.data_ptr(), 16), tuple(tensor.shape[1:]), tensor.stride())


class Variant(NamedTuple):
    kernel: Any
    forms: tuple[Form | None, ...]
    settings: tuple[Any, ...]
    threads: int
    architecture: int


compiled: dict[tuple[Variant, torch.device], Any] = {}


@cute.jit
def await_previous(overlaps: Constexpr) -> None:
    """From sm_90 on, a kernel starts while the one before it ends, and waits here."""
    if cutlass.const_expr(overlaps):
        cute.arch.griddepcontrol_wait()
        cute.arch.griddepcontrol_launch_dependents()


def view(form: Form | None, pointer: cute.Pointer, rows: Int32) -> cute.Tensor | None:
    return form and cute.make_tensor(pointer, cute.make_layout((rows, *form.shape), stride=form.strides))


@cute.jit
def start(
    pointers: tuple[Any, ...],
    rows: tuple[Any, ...],
    grid: tuple[Any, ...],
    stream: CUstream,
    variant: Constexpr,
) -> None:
    overlaps = variant.architecture >= 90
    call = variant.kernel(*map(view, variant.forms, pointers, rows), *variant.settings, overlaps)
    call.launch(grid=grid, block=(variant.threads, 1, 1), stream=stream, use_pdl=overlaps)


def arguments_of(
    tensors: Sequence[torch.Tensor | None], grid: tuple[int, int], stream: int
) -> tuple[Any, ...]:
    def pointer(tensor: torch.Tensor | None) -> Any:
        if tensor is None:
            return None
        alignment = Form.of(tensor).alignment
        return cute.runtime.make_ptr(
            TYPES[tensor.dtype], tensor.data_ptr(), cutlass.AddressSpace.gmem, alignment
        )

    rows = tuple(Int32(0 if tensor is None else len(tensor)) for tensor in tensors)
    return tuple(map(pointer, tensors)), rows, tuple(map(Int32, (*grid, 1))), CUstream(stream)


def variant_of(
    kernel: Any,
    tensors: Sequence[torch.Tensor | None],
    settings: tuple[Any, ...],
    threads: int,
    architecture: int,
) -> Variant:
    return Variant(
        kernel,
        tuple(None if each is None else Form.of(each) for each in tensors),
        settings,
        threads,
        architecture,
    )


def build(variant: Variant, arguments: tuple[Any, ...]) -> Any:
    if variant.architecture < 80:
        raise UnsupportedError(f"CuTe DSL needs sm_80 or later, and this GPU is sm_{variant.architecture}")
    options = f"--gpu-arch sm_{variant.architecture} --divmod-semantics=python"
    return cute.compile(start, *arguments, variant, options=options)


def launch(
    kernel: Any,
    tensors: Sequence[torch.Tensor | None],
    settings: tuple[Any, ...],
    grid: tuple[int, int],
    threads: int,
) -> None:
    """The kernel takes the tensors, then the settings as constants, and then whether it overlaps."""
    stream = torch.cuda.current_stream()
    major, minor = torch.cuda.get_device_capability()
    variant = variant_of(kernel, tensors, settings, threads, 10 * major + minor)
    arguments = arguments_of(tensors, grid, stream.cuda_stream)
    if (variant, stream.device) not in compiled:
        compiled[variant, stream.device] = build(variant, arguments)
    compiled[variant, stream.device](*arguments)
