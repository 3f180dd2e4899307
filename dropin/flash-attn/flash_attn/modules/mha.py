"""Multi-head attention, with the original's parameter names."""

from typing import Any

import torch
from torch import Tensor, nn

__all__ = ["MHA"]

_DEFAULTS = {
    "checkpointing": False,
    "cu_seqlens": None,
    "dwconv": False,
    "fused_bias_fc": False,
    "inference_params": None,
    "layer_idx": None,
    "max_seqlen": None,
    "mixer_subset": None,
    "return_residual": False,
    "rotary_emb_base": 10000.0,
    "rotary_emb_dim": 0,
    "rotary_emb_interleaved": False,
    "rotary_emb_scale_base": None,
    "use_alibi": False,
    "window_size": (-1, -1),
}
_HIDDEN = -10000.0
"""Added to a hidden key's score, so that a query which sees no key still has a finite result."""


def _refuse_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in _DEFAULTS:
            raise TypeError(f"MHA got an unexpected keyword argument {name!r}")
        if isinstance(value, Tensor) or value != _DEFAULTS[name]:
            raise NotImplementedError(f"strewn's drop-in for flash_attn does not take {name}")


class MHA(nn.Module):
    """Attention among the rows of (B, S, E) batches, or with `cross_attn` from them to others."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        num_heads_kv: int | None = None,
        cross_attn: bool = False,
        qkv_proj_bias: bool = True,
        out_proj_bias: bool = True,
        dropout: float = 0.0,
        softmax_scale: float | None = None,
        causal: bool = False,
        *,
        use_flash_attn: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        _refuse_options(options)
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.num_heads_kv = num_heads if num_heads_kv is None else num_heads_kv
        if embed_dim % num_heads or num_heads % self.num_heads_kv:
            raise ValueError("num_heads must divide embed_dim, and num_heads_kv must divide it")
        self.head_dim = embed_dim // num_heads
        self.cross_attn = cross_attn
        self.dropout = dropout
        self.softmax_scale = softmax_scale
        self.causal = causal
        kv_dim = 2 * self.num_heads_kv * self.head_dim
        if cross_attn:
            self.Wq = nn.Linear(embed_dim, embed_dim, qkv_proj_bias, device, dtype)
            self.Wkv = nn.Linear(embed_dim, kv_dim, qkv_proj_bias, device, dtype)
        else:
            self.Wqkv = nn.Linear(embed_dim, embed_dim + kv_dim, qkv_proj_bias, device, dtype)
        self.out_proj = nn.Linear(embed_dim, embed_dim, out_proj_bias, device, dtype)

    def forward(
        self,
        x: Tensor,
        x_kv: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        **options: Any,
    ) -> Tensor:
        """Attend. A true entry of the (B, keys) mask keeps its key."""
        _refuse_options(options)
        if self.cross_attn:
            q = self.Wq(x)
            kv = self.Wkv(x if x_kv is None else x_kv)
        elif x_kv is None:
            q, kv = self.Wqkv(x).tensor_split([self.embed_dim], -1)
        else:
            raise ValueError("x_kv needs a layer that was made with cross_attn=True")
        queries = q.unflatten(2, (self.num_heads, -1)).transpose(1, 2)
        kv = kv.unflatten(2, (2, self.num_heads_kv, -1)).permute(2, 0, 3, 1, 4)
        keys, values = kv.repeat_interleave(self.num_heads // self.num_heads_kv, 2)
        out = nn.functional.scaled_dot_product_attention(
            queries,
            keys,
            values,
            self._bias(q, keys.shape[2], key_padding_mask),
            self.dropout if self.training else 0.0,
            scale=self.softmax_scale,
        )
        return self.out_proj(out.transpose(1, 2).flatten(2))

    def _bias(self, q: Tensor, keys: int, mask: Tensor | None) -> Tensor | None:
        """What is added to the scores. Under `causal`, the last query sees all keys."""
        is_seen = None if mask is None else (mask != 0)[:, None, None]
        if self.causal:
            is_past = q.new_ones(q.shape[1], keys, dtype=torch.bool).tril(keys - q.shape[1])
            is_seen = is_past if is_seen is None else is_seen & is_past
        return None if is_seen is None else (~is_seen).to(q.dtype) * _HIDDEN
