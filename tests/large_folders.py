#!/usr/bin/env python3
"""Writes a Hugging Face folder for a machine that cannot download one.

Needs PyTorch and transformers 4.56 or later.
"""

import argparse
import json
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The shapes and types of the published models, in the spelling that transformers 4 and 5 both read.
SHAPES = {
    "gpt2": {"model_type": "gpt2", "dtype": "float32"},
    "gpt2-xl": {"model_type": "gpt2", "dtype": "float32", "n_layer": 48, "n_embd": 1600, "n_head": 25},
    "smollm2": {
        "model_type": "llama",
        "dtype": "bfloat16",
        "num_hidden_layers": 30,
        "hidden_size": 576,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "intermediate_size": 1536,
        "max_position_embeddings": 8192,
        "vocab_size": 49152,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e5,
    },
    "llama-1b": {
        "model_type": "llama",
        "dtype": "bfloat16",
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "intermediate_size": 8192,
        "max_position_embeddings": 131072,
        "vocab_size": 128256,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
    "qwen3-0.6b": {
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "num_hidden_layers": 28,
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "intermediate_size": 3072,
        "max_position_embeddings": 40960,
        "vocab_size": 151936,
        "tie_word_embeddings": True,
        "rope_theta": 1e6,
    },
    "qwen2.5-0.5b": {
        "model_type": "qwen2",
        "dtype": "bfloat16",
        "num_hidden_layers": 24,
        "hidden_size": 896,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "intermediate_size": 4864,
        "max_position_embeddings": 32768,
        "vocab_size": 151936,
        "tie_word_embeddings": True,
        "rope_theta": 1e6,
    },
    "gemma3-270m": {
        "model_type": "gemma3_text",
        "dtype": "bfloat16",
        "num_hidden_layers": 18,
        "hidden_size": 640,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "intermediate_size": 2048,
        "max_position_embeddings": 32768,
        "vocab_size": 262144,
        "sliding_window": 512,
    },
}
CUT_LAYERS = 2
CUT_VOCABULARY = 8192


def byte_tokenizer() -> tokenizers.Tokenizer:
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


def write_random(shape: str, folder: Path) -> None:
    """With a token for each byte, so that it takes text."""
    config = transformers.AutoConfig.for_model(**SHAPES[shape])
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    tensors = {}
    for name, parameter in model.named_parameters():
        tensor = torch.randn(parameter.shape, device=DEVICE)
        if tensor.dim() == 1:
            is_gain = not name.endswith("bias") and config.model_type != "gemma3_text"  # it stores gain - 1
            tensor = 0.1 * tensor + (1 if is_gain else 0)
        else:
            is_conv1d = ".c_" in name  # which is stored [in, out]
            tensor *= tensor.shape[0 if is_conv1d else 1] ** -0.5
        tensors[name] = tensor.to(parameter.dtype).cpu()
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    byte_tokenizer().save(str(folder / "tokenizer.json"))


def write_cut(source: Path, folder: Path) -> None:
    """GPT-2's first layers and commonest tokens in f16: 43 MB that have its real outliers."""
    model = transformers.GPT2LMHeadModel.from_pretrained(
        source, dtype=torch.float16, n_layer=CUT_LAYERS, bos_token_id=None, eos_token_id=None
    )
    model.resize_token_embeddings(CUT_VOCABULARY)
    model.generation_config = transformers.GenerationConfig()
    model.save_pretrained(folder)

    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    bpe = tokenizer["model"]
    bpe["vocab"] = {token: index for token, index in bpe["vocab"].items() if index < CUT_VOCABULARY}
    bpe["merges"] = bpe["merges"][: CUT_VOCABULARY - 256]  # each makes the next token after the bytes
    tokenizer["added_tokens"] = []
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--random", choices=SHAPES, help="random weights in this model's shape")
    kind.add_argument(
        "--cut", type=Path, metavar="GPT2", help="a small part of the real GPT-2 in this folder"
    )
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    if arguments.random:
        write_random(arguments.random, arguments.out)
    else:
        write_cut(arguments.cut, arguments.out)
