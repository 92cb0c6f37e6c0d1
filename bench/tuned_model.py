"""GPT-2 and Llama in plain PyTorch, on the weights of a transformers model: model_peers.py's fast peer."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

# The type checker sees an older PyTorch.
torch: Any = importlib.import_module("torch")
functional = torch.nn.functional

Workload = dict[str, Any]
Tensor = Any


def attend(qkv: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: Tensor | None) -> Tensor:
    """`cache` is [2, batch, KV heads, positions, head size]. Several tokens are always a whole prompt."""
    _, batch, kv_heads, length, head_size = cache.shape
    q, k, v = qkv.unflatten(-1, (-1, head_size)).transpose(1, 2).split([heads, kv_heads, kv_heads], 1)
    if turn is not None:
        q, k = (
            x * turn[0] + torch.cat([-x[..., head_size // 2 :], x[..., : head_size // 2]], -1) * turn[1]
            for x in (q, k)
        )
    cache[0, :, :, positions], cache[1, :, :, positions] = k, v
    attention = partial(functional.scaled_dot_product_attention, q, enable_gqa=heads != kv_heads)
    if len(positions) > 1:
        out = attention(k, v, is_causal=True)
    else:
        out = attention(
            cache[0],
            cache[1],
            attn_mask=(torch.arange(length, device=q.device) <= positions).view(1, 1, 1, -1),
        )
    return out.transpose(1, 2).reshape(batch, len(positions), -1)


def gpt2_layer(
    x: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: None, w: list[Tensor]
) -> Tensor:
    qkv = functional.linear(functional.layer_norm(x, x.shape[-1:], w[0], w[1]), w[2], w[3])
    x = x + functional.linear(attend(qkv, positions, cache, heads, turn), w[4], w[5])
    hidden = functional.linear(functional.layer_norm(x, x.shape[-1:], w[6], w[7]), w[8], w[9])
    return x + functional.linear(functional.gelu(hidden, approximate="tanh"), w[10], w[11])


def llama_layer(
    x: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: Tensor, w: list[Tensor]
) -> Tensor:
    qkv = functional.linear(functional.rms_norm(x, x.shape[-1:], w[0], 1e-6), w[1])
    x = x + functional.linear(attend(qkv, positions, cache, heads, turn), w[2])
    gate, up = functional.linear(functional.rms_norm(x, x.shape[-1:], w[3], 1e-6), w[4]).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, w[5])


class Tuned:
    """A model as a PyTorch user who wants speed writes it: a static cache, and joined products."""

    def __init__(self, model: Any, work: Workload, compiled: bool) -> None:
        self.model, self.heads, self.gpt2 = model, work["heads"], work["family"] == "gpt2"
        if self.gpt2:
            self.weights = [[p.t().contiguous() for p in layer.parameters()] for layer in model.transformer.h]
        else:
            self.weights = [self.joined(layer) for layer in model.model.layers]
        length = work["prompt_length"] + work["new_tokens"]
        size = (2, work["prompts"], work["kv_heads"], length, work["width"] // self.heads)
        self.caches = [torch.zeros(size, device=model.device, dtype=model.dtype) for _ in self.weights]
        options = {"coordinate_descent_tuning": True} if work["new_tokens"] else {}
        prepare: Callable[[Any], Any] = (
            partial(torch.compile, fullgraph=True, dynamic=False, options=options)
            if compiled
            else lambda f: f
        )
        self.layer = prepare(gpt2_layer if self.gpt2 else llama_layer)
        norm, head = (model.transformer.ln_f if self.gpt2 else model.model.norm), model.lm_head
        self.head = prepare(lambda x: head(norm(x)))

    @staticmethod
    def joined(layer: Any) -> list[Tensor]:
        attention, mlp = layer.self_attn, layer.mlp
        qkv = torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight])
        up = torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight])
        norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        return [
            w.detach() for w in (norms[0], qkv, attention.o_proj.weight, norms[1], up, mlp.down_proj.weight)
        ]

    def __call__(self, ids: Tensor, positions: Tensor) -> Tensor:
        x, turn = self.model.get_input_embeddings()(ids), None
        if self.gpt2:
            x = x + self.model.transformer.wpe(positions)
        else:
            turn = torch.stack(self.model.model.rotary_emb(x, positions[None]))
        for cache, weights in zip(self.caches, self.weights, strict=True):
            x = self.layer(x, positions, cache, self.heads, turn, weights)
        return self.head(x)
