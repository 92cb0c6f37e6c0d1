"""Borrowing other libraries' tensors and streams, by way of DLPack."""

import sys
from collections.abc import Mapping
from typing import Any, Protocol

from . import _core
from .errors import ArgumentError, DeviceError

ON_A_GPU = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged
DEFAULT_STREAM = 1  # as DLPack numbers CUDA's stream 0


class Tensor(Protocol):
    """Any tensor that has DLPack, as PyTorch's and CuPy's do."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def device_of(operation: str, tensors: Mapping[str, Any]) -> int:
    devices = {}
    for name, tensor in tensors.items():
        if not hasattr(tensor, "__dlpack_device__"):
            raise TypeError(
                f"{operation}: {name} is a {type(tensor).__name__}, but must be a tensor with DLPack"
            )
        kind, devices[name] = tensor.__dlpack_device__()
        if kind not in ON_A_GPU:
            raise ArgumentError(f"{operation}: {name} is not on a CUDA GPU; move it there")
    if len(set(devices.values())) != 1:
        raise ArgumentError(f"{operation}: the tensors must be on one GPU, and theirs are {devices}")
    return int(devices.popitem()[1])


def handle_of(stream: Any, first: object, device: int) -> int:
    """With no stream, it is the current one of the library that made the tensor `first`."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if stream is None and torch and isinstance(first, torch.Tensor):
        stream = torch.cuda.current_stream(device)
    elif stream is None and cupy and isinstance(first, cupy.ndarray):
        stream = cupy.cuda.get_current_stream(device)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", 0 if stream is None else stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"stream is {stream!r}, but must be a CUDA stream or its handle")
    return handle


def borrow(operation: str, stream: object, given: Mapping[str, Any]) -> "_core.Call":
    """Those of the `given` tensors that are not None. Their library orders its own work before `stream`'s."""
    tensors = {name: tensor for name, tensor in given.items() if tensor is not None}
    device = device_of(operation, tensors)
    if not _core.has_cuda:
        raise DeviceError(
            f"{operation}: microgpt_cuda was built without CUDA; install it again with nvcc on the PATH"
        )
    handle = handle_of(stream, next(iter(tensors.values())), device)
    capsules = {}
    for name, tensor in tensors.items():
        # PyTorch exports no tensor that requires gradients, as a module's weights do.
        data = tensor.detach() if getattr(tensor, "requires_grad", False) else tensor
        capsules[name] = data.__dlpack__(stream=handle or DEFAULT_STREAM)
    return _core.Call(operation, capsules, device, handle)
