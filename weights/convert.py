#!/usr/bin/env python3
"""Turns a microGPT checkpoint (pickle, .npy, .npz or PyTorch) into JSON, without running any code in it."""

import argparse
import ast
import io
import json
import math
import pickle
import pickletools
import re
import shlex
import struct
import sys
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import output_file

MAX_BYTES = 256 * 2**20  # of the input, and of a zip file's members together
MAX_OPCODES = 20_000_000  # in a pickle
MAX_ELEMENTS = 5_000_000  # in an array
MAX_VALUES = 10_000_000  # in the output, where each character of a string or integer counts as one
MAX_DEPTH = 64

NPY_MAGIC = b"\x93NUMPY"
LEGACY_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
# Element types go by NumPy's codes, a kind and a size in bytes; "E2" is ours, for bfloat16.
STRUCT_CODES = {
    "f2": "e", "f4": "f", "f8": "d", "b1": "?",
    "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
}  # fmt: skip
TORCH_TYPES = {
    "HalfStorage": "f2", "BFloat16Storage": "E2", "FloatStorage": "f4", "DoubleStorage": "f8",
    "CharStorage": "i1", "ShortStorage": "i2", "IntStorage": "i4", "LongStorage": "i8",
    "BoolStorage": "b1", "ByteStorage": "u1", "uint16": "u2", "uint32": "u4", "uint64": "u8",
}  # fmt: skip
TENSOR_LIKE = re.compile(r"tensor|array|storage|sparse|numpy\.ma\.", re.IGNORECASE)


class InputError(Exception):
    """A fault in the user's file or arguments, reported in one line."""


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"over the limit of {limit:,} {what}")


class StandIn:
    """Takes the place of every class and function that a pickle names, and records what is done to it."""

    origin = ""  # the module and name that the pickle asked for
    args: tuple[Any, ...]
    state: Any
    pairs: dict[Any, Any]
    members: list[Any]

    def __new__(cls, *args: Any, **keywords: Any) -> "StandIn":  # a pickle may bypass __init__
        self = super().__new__(cls)
        self.args, self.state, self.pairs, self.members = (*args, *keywords.values()), None, {}, []
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pairs[key] = value

    def append(self, value: Any) -> None:
        self.members.append(value)


@cache
def stand_in(origin: str) -> type[StandIn]:
    return type("StandIn", (StandIn,), {"origin": origin})


@dataclass
class Array:
    """Strides and offset count elements. The data of an object array is a list."""

    dtype: str  # such as "<f4"
    data: Any
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int = 0


def read_pickle(content: bytes, files: dict[str, bytes]) -> Any:
    class InertUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type[StandIn]:
            return stand_in(f"{module}.{name}")

        def persistent_load(self, reference: Any) -> StandIn:
            _, kind, key, *_ = reference  # torch.save keeps tensors' bytes in the zip's other files
            order = ">" if files.get("byteorder") == b"big" else "<"
            return stand_in("torch.storage")(kind, order, files[f"data/{key}"])

    # The unpickler allocates whatever a length or a memo index claims, so a first pass checks them.
    stream = io.BytesIO(content)
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream), 1):
        check_limit(count, MAX_OPCODES, "opcodes in a pickle")
        if opcode.name.endswith("PUT") and int(argument or 0) > count:
            raise ValueError("memo index out of range")
    root = InertUnpickler(io.BytesIO(content)).load()
    if root == LEGACY_TORCH_MAGIC:
        raise InputError("PyTorch's legacy format is not read; save it again with torch.save 1.6 or later")
    if stream.read(1):
        raise InputError("more data follows the pickle; save everything as one dict")
    return root


def numpy_dtype(dtype: StandIn) -> str:
    return f"{dtype.state[1]}{getattr(dtype.args[0], 'origin', dtype.args[0])}"


@cache
def as_bytes(node: StandIn) -> bytes:
    """Protocols 0 to 2 have no bytes, and write a call that encodes Latin-1 text."""
    return str.encode(node.args[0], "latin-1") if node.args else b""


def dense_array(dtype: str, data: Any, shape: Sequence[int], fortran: bool) -> Array:
    check_limit(len(shape), MAX_DEPTH, "levels of nesting")
    sizes = [int(size) for size in shape]
    strides = [math.prod(sizes[:axis] if fortran else sizes[axis + 1 :]) for axis in range(len(sizes))]
    return Array(dtype, as_bytes(data) if isinstance(data, StandIn) else data, sizes, strides)


def element_reader(array: Array) -> Callable[[int], Any]:
    """A function from an index into the array's data to the element there."""
    little, code, data = array.dtype[:1] != ">", array.dtype[1:], array.data
    if code in STRUCT_CODES:
        layout = struct.Struct(("<" if little else ">") + STRUCT_CODES[code])
        return lambda index: layout.unpack_from(data, index * layout.size)[0]
    if code == "E2":  # the upper half of a float32
        bits = struct.Struct("<H" if little else ">H")
        return lambda index: struct.unpack(">f", struct.pack(">H2x", *bits.unpack_from(data, index * 2)))[0]
    if re.fullmatch(r"U\d+", code):
        text, encoding = struct.Struct(f"{4 * int(code[1:])}s"), "utf-32-le" if little else "utf-32-be"
        return lambda index: text.unpack_from(data, index * text.size)[0].decode(encoding).rstrip("\0")
    if code.startswith("O") and isinstance(data, list):
        return data.__getitem__
    raise InputError(f"unsupported element type {code}; save it as float32")


def read_npy(content: bytes) -> Any:
    start = 10 if content[6] == 1 else 12  # the header's length takes two bytes in version 1, then four
    end = start + int.from_bytes(content[8:start], "little")
    check_limit(end - start, 2**16, "bytes in a .npy header")
    header = ast.literal_eval(content[start:end].decode())
    if header["descr"] == "|O":
        return read_pickle(content[end:], {})
    dtype = header["descr"] if isinstance(header["descr"], str) else "|record"
    return dense_array(dtype, content[end:], header["shape"], header["fortran_order"])


def read_zip(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        check_limit(sum(entry.file_size for entry in entries), MAX_BYTES, "bytes unzipped")
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise InputError("unsupported zip compression")  # only these two stop at the size asked for
        files = {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    if all(data.startswith(NPY_MAGIC) for data in files.values()):
        return {name.removesuffix(".npy"): read_npy(data) for name, data in files.items()}
    files = {name.partition("/")[2]: data for name, data in files.items()}  # torch adds one folder
    if "data.pkl" not in files or "constants.pkl" in files:
        raise InputError("this zip file is from neither numpy.savez nor torch.save (TorchScript is not read)")
    return read_pickle(files["data.pkl"], files)


def read_checkpoint(content: bytes) -> Any:
    if not content:
        raise InputError("the file is empty")
    if content.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer; fetch the file with `git lfs pull`")
    if content.startswith(NPY_MAGIC):
        return read_npy(content)
    if content.startswith(b"PK"):
        return read_zip(content)
    if re.match(rb"\x80[\x02-\x05]|[(\]}][\x00-\x7f]{2}|c[\w.]+\n", content):  # 0 and 1 have no magic number
        return read_pickle(content, {})
    raise InputError("unknown format: not a pickle, .npy, .npz or PyTorch file")


def interpret(node: StandIn) -> Any:
    """What the recorded call would have built, as an Array or plain data; the node itself if unknown."""
    origin, args = node.origin.replace("numpy._core", "numpy.core"), node.args
    if origin in ("copy_reg._reconstructor", "copyreg._reconstructor"):  # an object in protocols 0 and 1
        origin, args = args[0].origin, () if args[2] is None else args[2:]
    match origin.replace("__builtin__", "builtins"):
        case "numpy.dtype":
            return numpy_dtype(node)
        case "numpy.core.multiarray.scalar":
            return dense_array(numpy_dtype(args[0]), args[1], (), False)
        case "numpy.core.multiarray._reconstruct":
            _, shape, dtype, fortran, data = node.state  # objects are listed in C order regardless
            return dense_array(numpy_dtype(dtype), data, shape, fortran and not isinstance(data, list))
        case "numpy.core.numeric._frombuffer":
            array = dense_array(numpy_dtype(args[1]), args[0], args[2], args[3] == "F")
            if args[3] == "K":  # the axes are stored in another order
                array.shape, array.strides = ([of[i] for i in args[4]] for of in (array.shape, array.strides))
            return array
        case "torch._utils._rebuild_tensor_v2" | "torch._utils._rebuild_tensor_v3":
            storage, offset, shape, strides, _, _, *rest = args
            if storage.origin != "torch.storage":
                raise InputError("pickle.dump stores tensors in PyTorch's legacy format; use torch.save")
            kind, order, data = storage.args
            name = (rest.pop(0) if origin.endswith("3") else kind).origin.removeprefix("torch.")
            if any(rest):  # flags such as a negation that is yet to be applied
                return node
            return Array(order + TORCH_TYPES.get(name, name), data, shape, strides, offset)
        case "torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state":
            return args[0]
        case "torch._tensor._rebuild_from_type_v2":
            return stand_in(args[0].origin)(*args[2])
        case "builtins.set" | "builtins.frozenset":
            return set(*args)
        case "collections.OrderedDict" | "collections.defaultdict":
            return node.pairs
    # An object's state is its __dict__, or the pair of that and its __slots__; either may be None.
    parts = node.state if isinstance(node.state, tuple) and len(node.state) == 2 else (node.state,)
    if args or not all(isinstance(part, dict | None) for part in parts):
        return node
    fields = {key: value for part in (*parts, node.pairs) if part for key, value in part.items()}
    if "data" in fields and origin.endswith(".Value"):
        return Array("|O", [fields["data"]], (), ())  # a scalar, which counts as a weight
    return node if fields and node.members else fields or node.members or node


class Converter:
    """Copies a checkpoint into data for json.dumps, within the limits on depth and size."""

    def __init__(self, values: int = 0) -> None:
        self.values = values
        self.arrays = 0
        self.dropped: set[str] = set()

    def count(self, values: int, depth: int) -> None:
        self.values += values
        check_limit(self.values, MAX_VALUES, "values in the output")
        check_limit(depth, MAX_DEPTH, "levels of nesting; does the data contain itself?")

    def convert(self, node: Any, depth: int = 1) -> Any:
        self.count(len(str(node)) or 1 if isinstance(node, str | int) else 1, depth)
        match node:
            case None | int() | float() | str():
                return node
            case list() | tuple():
                return [self.convert(item, depth + 1) for item in node]
            case set() | frozenset():  # sorted, so that the output is the same on every run
                items = self.convert(list(node), depth)
                return sorted(items, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x)))
            case dict():
                pairs = (self.convert(pair, depth) for pair in node.items())
                result = {key if isinstance(key, str) else json.dumps(key): value for key, value in pairs}
                if len(result) < len(node):
                    raise InputError("two keys of one dict are the same as JSON text")
                return result
            case Array():
                self.arrays += 1
                if min(node.offset, 0, *node.shape, *node.strides) < 0:
                    raise ValueError("negative size, stride or offset")
                check_limit(math.prod(size or 1 for size in node.shape), MAX_ELEMENTS, "elements in an array")
                return self.nest(node, element_reader(node), 0, node.offset, depth + 1)
            case StandIn() if (meaning := interpret(node)) is not node:
                return self.convert(meaning, depth + 1)
        self.drop(node, depth)
        return None

    def nest(self, array: Array, read: Callable[[int], Any], axis: int, index: int, depth: int) -> Any:
        if axis == len(array.shape):
            return self.convert(read(index), depth)
        self.count(1, depth)
        size, stride = array.shape[axis], array.strides[axis]
        return [self.nest(array, read, axis + 1, index + i * stride, depth + 1) for i in range(size)]

    def drop(self, node: Any, depth: int) -> None:
        """Notes an object that JSON cannot express, unless weights could be lost with it."""
        name = getattr(node, "origin", type(node).__name__)
        parts = Converter(self.values)
        if isinstance(node, StandIn) and not name.startswith("numpy.random."):
            parts.convert([node.args, node.state, node.pairs, node.members], depth)
        if parts.arrays or (not isinstance(node, type | bytearray) and TENSOR_LIKE.search(name)):
            raise InputError(f"unsupported object {name} is or holds a tensor; save plain tensors in a dict")
        self.values = parts.values
        self.dropped.add(name)


def one_line(text: str) -> str:
    """Names come from the file, so they may hold line breaks and terminal escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def run(source: Path, output: Path) -> None:
    output_file.check(output, source)
    converter = Converter()
    try:
        check_limit(source.stat().st_size, MAX_BYTES, "bytes of input")
        with source.open("rb") as file:
            content = file.read(MAX_BYTES)  # a pipe has no size to check
        text = json.dumps(converter.convert(read_checkpoint(content))) + "\n"
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except Exception as error:  # a damaged pickle or zip file can raise nearly any type
        raise InputError(f"{source} is truncated or damaged ({error!s:.200})") from error
    output_file.write(output, text.encode("ascii"))
    if converter.dropped:
        print(one_line(f"convert.py: wrote null for {', '.join(sorted(converter.dropped))}"), file=sys.stderr)
    print(one_line(f"wrote {output}; next: microgpt generate {shlex.quote(str(output))}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="the checkpoint; its content tells its format")
    parser.add_argument("output", type=Path, help="the .json file to write")
    arguments = parser.parse_args()
    try:
        run(arguments.input, arguments.output)
    except (InputError, output_file.OutputError, OSError) as failure:
        sys.exit(one_line(f"convert.py: {failure}"))
    except KeyboardInterrupt:
        sys.exit(130)
