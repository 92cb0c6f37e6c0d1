import argparse
import collections
import datetime
import io
import json
import math
import os
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import convert
from programs import assert_failed, script

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
GRID = np.arange(24).reshape(2, 3, 4)
Pair = collections.namedtuple("Pair", "first second")


@dataclass
class Config:
    n_head: int
    data: str


class Value:
    def __init__(self, data, children=()):
        self.data, self.grad, self._children = data, 0, children


class Slotted:
    class Value:
        __slots__ = ("_children", "data", "grad")
        __init__ = Value.__init__


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def saved(save, *args, **keywords):
    stream = io.BytesIO()
    save(stream, *args, **keywords)
    return stream.getvalue()


def torch_file(value, zipped=True):
    return saved(lambda stream: torch.save(value, stream, _use_new_zipfile_serialization=zipped))


def zip_file(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


@pytest.fixture
def converted(tmp_path):
    def through_files(content):
        (tmp_path / "in").write_bytes(content)
        convert.run(tmp_path / "in", tmp_path / "out.json")
        return json.loads((tmp_path / "out.json").read_text())

    return through_files


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_python_objects_become_plain_data(converted, capsys, protocol):
    value = Value(0.1)
    value._children = (value, Value(2.0))
    checkpoint = {
        "state_dict": collections.OrderedDict(wte=[[value, Value(np.float32(-1.5))]]),
        "config": Config(4, "names.txt"),
        "args": argparse.Namespace(shape=(1, 2), note=None, tied=True),
        "sets": [set("한b😀a"), frozenset([10, 9])],
        "keys": {0: "a", (1, 2): "b"},
    }
    assert converted(pickle.dumps(checkpoint, protocol)) == {
        "state_dict": {"wte": [[0.1, -1.5]]},
        "config": {"n_head": 4, "data": "names.txt"},
        "args": {"shape": [1, 2], "note": None, "tied": True},
        "sets": [["a", "b", "한", "😀"], [9, 10]],
        "keys": {"0": "a", "[1, 2]": "b"},
    }
    assert capsys.readouterr().err == ""


def test_values_with_slots_and_non_finite_numbers(converted):
    result = converted(pickle.dumps([Slotted.Value(0.25, (Slotted.Value(1.0),)), math.nan, -math.inf]))
    assert json.dumps(result) == "[0.25, NaN, -Infinity]"


def numpy_arrays():
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "U3", "O"]
    arrays = {
        f"{order}{code}{layout}": ((GRID - 7) / 3 if "f" in code else GRID - 7).astype(order + code, layout)
        for code in codes
        for order in "<>"
        for layout in "CF"
    }
    others = {"axes": GRID.transpose(1, 0, 2), "empty": np.zeros((2, 0)), "text": np.array(["", "한😀"])}
    return arrays | others | {"scalar": np.float32(0.1), "character": np.str_("a")}


@pytest.mark.parametrize(
    "save",
    [
        *(lambda arrays, protocol=protocol: pickle.dumps(arrays, protocol) for protocol in PROTOCOLS),
        lambda arrays: pickle.dumps(arrays, 2).replace(b"numpy.core", b"numpy._core"),
        lambda arrays: saved(np.save, arrays),
        lambda arrays: saved(np.savez, **arrays),
        lambda arrays: saved(np.savez_compressed, **arrays),
    ],
)
def test_numpy_arrays_keep_their_values(converted, save):
    arrays = numpy_arrays()
    assert converted(save(arrays)) == {name: array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_a_plain_npy_file(converted, version):
    assert converted(saved(np.lib.format.write_array, GRID, version)) == GRID.tolist()


def test_torch_tensors_keep_their_values(converted):
    base = (torch.arange(24.0).reshape(4, 6) - 7) / 3
    names = ["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]
    tensors = {name: base.to(getattr(torch, name)) for name in names}
    tensors |= {"view": base[1:, 1::2].T, "repeated": base[2].expand(2, 6), "scalar": base[3, 4]}
    tensors |= {"parameter": torch.nn.Parameter(base), "empty": base[:0], "noted": base.clone()}
    tensors["noted"].note = "an attribute changes how a tensor is pickled"
    assert converted(torch_file(tensors)) == {name: tensor.tolist() for name, tensor in tensors.items()}


def test_a_state_dict_gains_no_keys(converted):
    layer = torch.nn.Linear(3, 2, bias=False)
    assert converted(torch_file(layer.state_dict())) == {"weight": layer.weight.tolist()}


@pytest.mark.parametrize(
    "save", [pickle.dumps, lambda value: pickle.dumps(value, 0), lambda v: saved(np.save, v), torch_file]
)
def test_the_code_in_a_pickle_does_not_run(converted, tmp_path, save):
    marker = tmp_path / "marker"
    assert converted(save({"a": Call(open, str(marker), "w"), "b": 1})) == {"a": None, "b": 1}
    assert not marker.exists()


def test_unknown_objects_become_null_with_one_notice(converted, capsys):
    notes = [datetime.date(2026, 1, 1), datetime.date(2026, 1, 2), torch.device("cpu"), torch.float32]
    assert converted(pickle.dumps(notes)) == [None] * 4
    notice = "convert.py: wrote null for datetime.date, torch.device, torch.float32\n"
    assert capsys.readouterr().err == notice


def cycle():
    items = []
    items.append(items)
    return items


REFUSED = [
    (b"", "is empty"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (b'{"wte": []}', "unknown format"),
    (zip_file({"notes.txt": "a"}), "neither numpy.savez nor torch.save"),
    (zip_file({"m/data.pkl": "", "m/constants.pkl": ""}), "TorchScript"),
    (pickle.dumps({"a": GRID})[:-9], "truncated"),
    (saved(np.save, GRID)[:-1], "truncated"),
    (torch_file(torch.ones(3))[:-30], "truncated"),
    (torch_file(torch.ones(3), zipped=False), "legacy format is not read"),
    (pickle.dumps(torch.ones(3)), "use torch.save"),
    (b"\x80\x02]r\x00\x00\x10\x00.", "memo index"),
    (pickle.dumps({}) + pickle.dumps(GRID), "more data follows"),
    (pickle.dumps({1: 0, "1": 0}), "two keys"),
    (pickle.dumps(cycle()), "levels of nesting"),
    (torch_file(torch.ones(1).expand(10**6, 10**6)), "elements in an array"),
    (saved(np.save, np.ones(2, "c8")), "unsupported element type c8"),
    (pickle.dumps(np.ones(2, "f4,f4")), "unsupported element type V8"),
    (torch_file(torch.ones(2, dtype=torch.complex64)), "unsupported element type ComplexFloatStorage"),
    (torch_file(torch.eye(2).to_sparse()), "is or holds a tensor"),
    (pickle.dumps(np.ma.array([1.0])), "is or holds a tensor"),
    (pickle.dumps(Pair(1, GRID)), "Pair is or holds a tensor"),
    (pickle.dumps(Pair(1, [Value(1.0)])), "Pair is or holds a tensor"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_bad_input_fails_in_one_line_and_keeps_the_old_output(tmp_path, content, cause):
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "out.json").write_text("old")
    assert_failed(script("weights/convert.py", tmp_path / "in", tmp_path / "out.json"), cause)
    assert (tmp_path / "out.json").read_text() == "old"


@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MAX_BYTES", pickle.dumps("a" * 1000), "bytes of input"),
        ("MAX_BYTES", saved(np.savez_compressed, np.zeros(1000)), "bytes unzipped"),
        ("MAX_OPCODES", pickle.dumps([0] * 1000), "opcodes"),
        ("MAX_VALUES", pickle.dumps([[[0] * 10] * 10] * 10), "values in the output"),
        ("MAX_VALUES", pickle.dumps(["a" * 100] * 10), "values in the output"),
    ],
    ids=["input", "unzipped", "opcodes", "shared lists", "shared strings"],
)
def test_limits(converted, monkeypatch, limit, content, cause):
    monkeypatch.setattr(convert, limit, 1000)
    with pytest.raises(convert.InputError, match=f"over the limit of 1,000 {cause}"):
        converted(content)


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("no\nfile", "out.json", "convert.py: cannot read"),
        ("in", "in", "is the input"),
        ("in", "absent/out.json", "convert.py: cannot write"),
        ("in", ".", "convert.py: cannot write"),
    ],
)
def test_bad_paths(tmp_path, source, output, cause):
    (tmp_path / "in").write_bytes(pickle.dumps({}))
    assert_failed(script("weights/convert.py", tmp_path / source, tmp_path / output), cause)
    assert os.listdir(tmp_path) == ["in"]


def test_success_names_the_next_command(tmp_path):
    source, output = tmp_path / "in", tmp_path / "my model.json"
    source.write_bytes(pickle.dumps({"wte": [[0.5]]}))
    result = script("weights/convert.py", source, output)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"wrote {output}; next: microgpt generate '{output}'\n"
    assert output.read_text() == '{"wte": [[0.5]]}\n'
    assert sorted(os.listdir(tmp_path)) == ["in", "my model.json"]
