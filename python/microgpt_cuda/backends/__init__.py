"""Four of the operators in Triton and in CuTe DSL. Both run on PyTorch's tensors and streams."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._tensors import borrow, device_of, handle_of
from ..errors import ArgumentError


@contextmanager
def on_stream(operation: str, stream: object, given: Mapping[str, Any]) -> Iterator[None]:
    """Makes `stream` and the tensors' GPU PyTorch's current ones."""
    torch = importlib.import_module("torch")  # which the rest of the package does without
    device = device_of(operation, {name: tensor for name, tensor in given.items() if tensor is not None})
    chosen = current = torch.cuda.current_stream(device)
    if (handle := handle_of(stream, given["out"], device)) != current.cuda_stream:
        chosen = torch.cuda.ExternalStream(handle, device) if handle else torch.cuda.default_stream(device)
        chosen.wait_stream(current)
    with torch.cuda.device(device), torch.cuda.stream(chosen):
        yield


def run(backend: str, operation: str, stream: object, given: Mapping[str, Any], *settings: float) -> None:
    """A backend has a file for each operation, whose function takes the checked tensors in order."""
    if backend == "cuda":
        getattr(borrow(operation, stream, given), operation)(*settings)
        return
    if backend not in ("triton", "cute"):
        raise ArgumentError(f"backend is {backend!r}, but must be 'cuda', 'triton' or 'cute'")
    try:
        checks = importlib.import_module(".checks", __name__)
        launch = getattr(importlib.import_module(f".{backend}.{operation}", __name__), operation)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}; install microgpt_cuda with its extra [{backend}]") from error
    with on_stream(operation, stream, given):
        tensors = {name: checks.as_torch(tensor) for name, tensor in given.items() if name != "workspace"}
        getattr(checks, operation)(checks.Checker(operation, tensors), *settings)
        if tensors["out"].numel() > 0:
            launch(*tensors.values(), *settings)
