"""A file that claims a huge size is refused for that, and not for want of memory or time."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from programs import PROGRAM, ROOT, assert_failed

FIXTURES = ROOT / "tests/fixtures"
NAMES = (ROOT / "weights/names.safetensors").read_bytes()
LARGEST = 2**20


def assert_refused(cause, *words, command=("info", "--driver=cpu")):
    def limit():
        # Far below 1 GB, so that reading a file that should have been refused unread fails too.
        resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    arguments = [PROGRAM, *command, *words]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False, preexec_fn=limit)
    assert_failed(result, cause)


def with_header(content, change):
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    change(header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + content[end:]


def with_wte(**entries):
    return with_header(NAMES, lambda header: header["wte"].update(entries))


def with_config(**settings):
    def change(header):
        metadata = header["__metadata__"]
        metadata["config"] = json.dumps(json.loads(metadata["config"]) | settings)

    return with_header(NAMES, change)


FILES = [
    ((2**32 - 1).to_bytes(8, "little") + NAMES[8:], "longer than 100000000"),
    ((2**63).to_bytes(8, "little") + NAMES[8:], "neither safetensors nor JSON"),
    ((10**8).to_bytes(8, "little") + NAMES[8:], "the header needs 100000000"),
    (with_wte(shape=[2**31 - 1, 2**31 - 1]), "its shape needs"),
    (with_wte(shape=[2**62, 4]), "each size of tensor 'wte'"),
    (with_wte(shape=[2**15, 2**15], data_offsets=[0, 2**32]), "needs 4294967296 bytes"),
    (with_wte(data_offsets=[2**64 - 1729, 2**64 - 1]), "truncated"),
    (with_config(layers=LARGEST), "'layer1.attn_wq' is missing"),
    (with_config(layers=2**31 - 1), "layers is 2147483647"),
    (with_config(width=LARGEST, mlp_width=LARGEST, context=LARGEST), "needs [27, 1048576]"),
    (with_config(vocabulary=LARGEST), "27 entries"),
    (b'{"wte": [[1]], "wpe": [[1]], "layer0.mlp_fc1": [[1]], "n_layer": 999999999}', "layers as 999999999"),
    (b'{"wte": [[1]], "wpe": [[1]], "layer0.mlp_fc1": [[1]], "stoi": {"a": 2000000000}}', "no vocabulary"),
    (b'{"wte": [[%b0]%b]}' % (b"0," * 10**5, b",[]" * 10**5), "rows of different lengths"),
    (b"[" * 10**7, "nested more than 64"),
    (b"[%b0]" % (b"0," * 2**24), "limit of 16777216 values"),
]


@pytest.mark.parametrize(("content", "cause"), FILES, ids=[cause for _, cause in FILES])
def test_a_checkpoint(tmp_path, content, cause):
    (tmp_path / "model").write_bytes(content)
    assert_refused(cause, tmp_path / "model")


def test_the_shape_of_raw_floats(tmp_path):
    (tmp_path / "model").write_bytes(bytes(4096))
    shape = [f"--raw-{size}={LARGEST}" for size in ("layers", "width", "context")]
    assert_refused("4096 bytes are not", tmp_path / "model", "--raw-order=head-last", *shape)


@pytest.mark.parametrize(
    ("start", "size", "cause"),
    [
        (b'{"wte": [' + b" " * 256, 2**28 + 1, "limit of 268435456 bytes"),
        (NAMES, 2**30 + 1, "limit of 1073741824 bytes"),
        ((2**29).to_bytes(8, "little") + b"{", 2**30, "longer than 100000000"),
        (b"\x80\x04\x95", 2**33, "a Python pickle"),
        (b"", 2**30, "neither safetensors nor JSON"),
    ],
    ids=["json", "safetensors", "header", "pickle", "zeros"],
)
def test_a_large_file_is_refused_unread(tmp_path, start, size, cause):
    (tmp_path / "model").write_bytes(start)
    os.truncate(tmp_path / "model", size)  # zeros, which take no room on a disk
    assert_refused(cause, tmp_path / "model")


@pytest.mark.parametrize(
    ("fixture", "entries", "cause"),
    [
        ("gpt2", {"n_layer": LARGEST}, "ln_1.weight' is missing"),
        ("gpt2", {"n_embd": LARGEST, "n_inner": LARGEST}, ", 1048576]"),
        ("gpt2", {"n_positions": 2**40}, "from 1 to 1048576"),
        ("llama", {"head_dim": LARGEST}, "the head size is 1048576"),
        ("llama", {"intermediate_size": LARGEST}, "needs [1048576, "),
        *(
            (family, {"num_hidden_layers": 4097}, "layers is 4097, but this family takes up to 4096")
            for family in ("gemma3", "gpt_neox", "mistral", "qwen2", "qwen3", "smollm3")
        ),
    ],
)
def test_a_folder(tmp_path, fixture, entries, cause):
    shutil.copytree(FIXTURES / "folders" / fixture, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | entries))
    assert_refused(cause, tmp_path)


def test_a_tokenizer(tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({"model": {"vocab": {"a": 2**31 - 1}, "merges": []}}))
    assert_refused("the id of 'a'", tmp_path, command=["tokenize"])
    os.truncate(path, 2**30)
    assert_refused("limit of 134217728 bytes", tmp_path, command=["tokenize"])


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "model.safetensors.index.json"])
def test_a_folder_s_large_text_is_refused_unread(tmp_path, name):
    shutil.copytree(FIXTURES / "folders/llama_sharded", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, 2**30)
    assert_refused("limit of 134217728 bytes", tmp_path)
