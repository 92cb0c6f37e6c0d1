import json

import numpy as np
import pytest
import torch

import model_file
import train
from programs import assert_failed, microgpt, script

WORDS = ["añil", "서울", 'b"😀']


def test_a_trained_model_of_another_shape_runs_and_has_learned_its_words(tmp_path):
    text, model = tmp_path / "words.txt", tmp_path / "words.safetensors"
    text.write_text("\n".join(WORDS * 10), encoding="utf-8")
    shape = ["--layers", 2, "--width", 18, "--heads", 3, "--context", 6, "--activation", "relu2"]
    result = script("weights/train.py", text, model, *shape, "--steps", 150, "--batch", 16)
    assert "held-out loss" in result.stdout, result.stderr
    assert set(microgpt("generate", model, "-n", 50, "--seed", 0).split()) == set(WORDS)

    config, _, tensors = model_file.load(model)
    ids = [config.start_token, 0, 1, 2, 3, 4]
    parameters = {name: torch.tensor(tensor) for name, tensor in tensors.items()}
    expected = train.forward(parameters, config, torch.tensor([ids]))[0].numpy()
    actual = json.loads(microgpt("logits", model, "--prompt-ids", ",".join(map(str, ids))))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        "añil\nbo".encode(),
        "\ufeffañil\r\n\r\n bo \r\n".encode(),
        "an\u0303il\rbo\r".encode(),
        "añil\nbo\n".encode("utf-16"),
    ],
)
def test_the_same_items_come_from_a_file_however_it_was_saved(tmp_path, content):
    (tmp_path / "items").write_bytes(content)
    assert train.read_items(tmp_path / "items") == ["añil", "bo"]


@pytest.mark.parametrize(
    ("content", "output", "cause"),
    [
        (b"\n \n", "model", "holds no text"),
        (b"ok\nca\xf1on\n", "model", "line 2"),
        (b"ok\n", "absent/model", "folder does not exist"),
        (b"ok\n", "items", "is the input"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(tmp_path, content, output, cause):
    (tmp_path / "items").write_bytes(content)
    assert_failed(script("weights/train.py", tmp_path / "items", tmp_path / output), cause)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


MESSY = (
    "\ufeffan\u0303il\u00a0\r\n\u3000\r\n\u2003bo\u00a0b\x0c\x1f\n"
    "\ufeff\u212bse \r\u1109\u1165\u110b\u116e\u11af\u0085"
)
CLEAN = ["añil", "bo\u00a0b", "\u00c5se", "서울"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_command_reads_a_file_as_the_trainer_did(tmp_path, encoding):
    text, model = tmp_path / "words.txt", tmp_path / "words.safetensors"
    text.write_bytes(MESSY.encode(encoding))
    assert train.read_items(text) == CLEAN
    write_zeros(model, "".join(CLEAN))
    assert [
        line["text"] for line in json.loads(microgpt("score", model, "--file", text, "--json"))["lines"]
    ] == CLEAN
    expected = microgpt("tokenize", model, "--prompt", "añi")
    assert microgpt("tokenize", model, "--prompt", "an\u0303i") == expected
    text.write_bytes("\n\u3000an\u0303\ufeffi \r\n".encode(encoding))
    assert microgpt("tokenize", model, "--prompt-file", text) == expected


def test_a_model_that_has_only_decomposed_letters_takes_either_form(tmp_path):
    write_zeros(tmp_path / "model", "n\u0303")
    for prompt in ("ñ", "n\u0303"):
        assert microgpt("tokenize", tmp_path / "model", "--prompt", prompt) == "[2, 0, 1]\n"


def write_zeros(path, text):
    """A model with the characters of `text`."""
    tokens = [*sorted(set(text)), ""]
    last = len(tokens) - 1
    config = model_file.Config(1, 4, 1, 4, 8, len(tokens), last, last)
    model_file.save(
        path, config, tokens, {name: np.zeros(shape) for name, shape in config.tensor_shapes().items()}
    )
