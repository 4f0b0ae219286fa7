"""Where BART and T5, as `transformers` loads them, keep the parts of a stack."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.denoiser.transformer import Function, Layer, Stack
from emb2emb_fast.errors import InputError

_BARTS, _T5S = ("bart", "mbart"), ("t5", "mt5")


class Dense(NamedTuple):
    weight: Tensor  # [out, in]
    bias: Tensor | None


Freeze = Callable[[int, str, Dense], Function]  # makes the product of this name, in the layer of this number


def check_family(name: str, model_type: str) -> None:
    if model_type not in (*_BARTS, *_T5S):
        raise InputError(f"{name} is of the type {model_type!r}; a base must be one of {', '.join((*_BARTS, *_T5S))}")


def stack_of(model: Any, side: str, freeze: Freeze) -> Stack:
    """`side` is "encoder" or "decoder". The stack keeps none of the model's dense weights but through `freeze`."""
    build = _bart_stack if model.config.model_type in _BARTS else _t5_stack
    return build(getattr(model.base_model, side), model.config, freeze)


def output_layer(model: Any) -> Dense:
    bias = model.final_logits_bias[0] if model.config.model_type in _BARTS else None
    return Dense(model.lm_head.weight.detach(), bias)


def output_suits_int8(model: Any) -> bool:
    """T5's loses 7% in int8, where every other product loses about 1%."""
    return model.config.model_type in _BARTS


def _bart_stack(side: Any, config: Any, freeze: Freeze) -> Stack:
    words, places, norm = side.embed_tokens, side.embed_positions, side.layernorm_embedding
    layers = []
    for number, layer in enumerate(side.layers):
        own = layer.self_attn
        parts = {"qkv": _joined(own.q_proj, own.k_proj, own.v_proj), "out": _joined(own.out_proj)}
        norms = {"self": layer.self_attn_layer_norm, "feed_forward": layer.final_layer_norm}
        if cross := getattr(layer, "encoder_attn", None):
            parts |= _cross(cross.q_proj, cross.k_proj, cross.v_proj, cross.out_proj)
            norms["cross"] = layer.encoder_attn_layer_norm
        parts |= {"up": _joined(layer.fc1), "down": _joined(layer.fc2)}
        products = {name: freeze(number, name, part) for name, part in parts.items()}
        layers.append(Layer(products, norms, layer.activation_fn))
    attention, is_mbart = side.layers[0].self_attn, config.model_type == "mbart"
    return Stack(
        embed=lambda tokens, positions: norm(words(tokens) + places.weight[positions + places.offset]),
        layers=layers,
        finish=side.layer_norm if is_mbart else nn.Identity(),
        heads=attention.num_heads,
        scale=attention.head_dim**-0.5,
        norms_first=is_mbart,
    )


def _t5_stack(side: Any, config: Any, freeze: Freeze) -> Stack:
    layers = []
    for number, block in enumerate(side.block):
        first, *crossing, last = block.layer
        own, dense = first.SelfAttention, last.DenseReluDense
        parts = {"qkv": _joined(own.q, own.k, own.v), "out": _joined(own.o)}
        norms = {"self": first.layer_norm, "feed_forward": last.layer_norm}
        for middle in crossing:
            cross = middle.EncDecAttention
            parts |= _cross(cross.q, cross.k, cross.v, cross.o)
            norms["cross"] = middle.layer_norm
        ups = (dense.wi_0, dense.wi_1) if config.is_gated_act else (dense.wi,)
        parts |= {"up": _joined(*ups), "down": _joined(dense.wo)}
        products = {name: freeze(number, name, part) for name, part in parts.items()}
        layers.append(Layer(products, norms, partial(_gated, dense.act) if config.is_gated_act else dense.act))

    words, norm, attention = side.embed_tokens, side.final_layer_norm, side.block[0].layer[0].SelfAttention
    biases = attention.relative_attention_bias
    bucket = partial(
        type(attention)._relative_position_bucket,
        bidirectional=not attention.is_decoder,
        num_buckets=config.relative_attention_num_buckets,
        max_distance=config.relative_attention_max_distance,
    )
    # Before version 5, `transformers` let the tying of the embeddings decide this.
    may_scale = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings and config.model_type == "t5")
    factor = config.d_model**-0.5 if attention.is_decoder and may_scale else 1.0
    return Stack(
        embed=lambda tokens, _: words(tokens),
        layers=layers,
        finish=lambda x: factor * norm(x),
        heads=config.num_heads,
        scale=1.0,
        norms_first=True,
        relative_bias=lambda distances: biases(bucket(distances)),
    )


def _gated(activation: Function, x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return activation(gate) * value


def _cross(q: nn.Linear, k: nn.Linear, v: nn.Linear, out: nn.Linear) -> dict[str, Dense]:
    return {"cross_q": _joined(q), "cross_kv": _joined(k, v), "cross_out": _joined(out)}


def _joined(*linears: nn.Linear) -> Dense:
    """Products of one input, as one."""
    weight = torch.cat([linear.weight.detach() for linear in linears])
    return Dense(weight, None if linears[0].bias is None else torch.cat([linear.bias.detach() for linear in linears]))
