"""What the package raises, beside TypeError for an argument of the wrong type."""


class Error(Exception):
    """The base of the others. Its text is one line that names the cause."""


class ArgumentError(Error, ValueError):
    """An option, a prompt or a tensor is out of range."""


class ModelError(Error):
    """A model or its file is missing, damaged or inconsistent."""


class UnsupportedError(Error):
    """The driver or kernel that was asked for cannot run this model."""


class DeviceError(Error):
    """There is no usable GPU, or a CUDA call failed."""


class QueueFull(Error):
    """The engine has as many streamed samples as it takes. Try again later."""


class NumericError(Error, ArithmeticError):
    """The model's logits allow no token to be drawn."""
