"""Each function takes its tensors and bounds, and then the options of `_attend`."""

from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from strewn import points
from strewn._clouds import Bounds, whole_numbers
from strewn._eager import is_exporting

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
]


class _Kernels:
    """The original's CUDA module, which xformers looks up when it is imported."""

    def fwd(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            "strewn's drop-in has none of flash_attn's CUDA kernels: to run xformers on a GPU, "
            "run 'pip uninstall strewn-flash-attn'"
        )

    bwd = varlen_fwd = varlen_bwd = fwd_kvcache = fwd


flash_attn_gpu = _Kernels()


@torch.compiler.disable
def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    ptr: Any,
    key_ptr: Any,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Tensor:
    asked = {
        "window_size": tuple(window_size) != (-1, -1),
        "softcap": softcap != 0,
        "alibi_slopes": alibi_slopes is not None,
        "return_attn_probs": return_attn_probs,
        "block_table": block_table is not None,
    }
    for name in filter(asked.get, asked):
        raise NotImplementedError(f"strewn's drop-in for flash_attn does not take {name}")
    if q.dim() == k.dim() == 3 and 0 < k.shape[1] < q.shape[1]:
        k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    if is_exporting() and not (dropout_p or causal):
        return points.window_attention(q, k, v, ptr, key_ptr, softmax_scale)
    bounds = _windows(len(q), ptr, len(k), key_ptr)
    with torch.autocast(q.device.type, enabled=False):
        if dropout_p or causal:
            return _window_by_window(q, k, v, *bounds, dropout_p, softmax_scale, causal)
        return points.window_attention(q, k, v, *(each.pointers for each in bounds), softmax_scale)


def _windows(rows: int, ptr: Any, keys: int, key_ptr: Any) -> tuple[Bounds, Bounds]:
    """The given windows, and at each end one of padded queries and one of padded keys."""
    own, other = whole_numbers("cu_seqlens", ptr), whole_numbers("cu_seqlens_k", key_ptr)
    is_padded = (
        len(own) and len(other) and (own[0] or other[0] or own[-1] < rows or other[-1] < keys)
    )
    if is_padded and own[-1] <= rows and other[-1] <= keys:
        own = np.r_[0, 0, own, own[-1], rows]
        other = np.r_[0, other[0], other, keys, keys]
    return Bounds.of("cu_seqlens", own, rows), Bounds.of("cu_seqlens_k", other, keys)


def _window_by_window(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    windows: Bounds,
    key_windows: Bounds,
    dropout: float,
    scale: float | None,
    causal: bool,
) -> Tensor:
    dtype = torch.promote_types(q.dtype, torch.float32)
    sizes = windows.sizes.tolist()
    key_sizes = key_windows.sizes.tolist()
    sides = (
        each.to(dtype).transpose(0, 1).split(cuts, 1)
        for each, cuts in ((q, sizes), (k, key_sizes), (v, key_sizes))
    )
    parts = [q.new_zeros(q.shape[1], 0, v.shape[2], dtype=dtype)]
    for queries, keys, values in zip(*sides, strict=True):
        rows, seen = queries.shape[1], keys.shape[1]
        # The last query sees all keys. One that sees none gives zeros.
        mask = q.new_ones(rows, seen, dtype=torch.bool).tril(seen - rows) if causal else None
        batch = queries[None], keys[None], values[None]
        parts.append(
            torch.nn.functional.scaled_dot_product_attention(*batch, mask, dropout, scale=scale)[0]
        )
    return torch.cat(parts, 1).transpose(0, 1).to(q.dtype).contiguous()


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *options: Any,
    **named: Any,
) -> Tensor:
    """Attention in each window of (T, H, D) tensors. The greatest lengths are not needed."""
    return _attend(q, k, v, cu_seqlens_q, cu_seqlens_k, *options, **named)


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *options: Any,
    **named: Any,
) -> Tensor:
    """The same with keys and values as (T, 2, H, D)."""
    return _attend(q, *kv.unbind(1), cu_seqlens_q, cu_seqlens_k, *options, **named)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *options: Any, **named: Any
) -> Tensor:
    """The same with all three as (T, 3, H, D)."""
    return _attend(*qkv.unbind(1), cu_seqlens, cu_seqlens, *options, **named)


def flash_attn_func(q: Tensor, k: Tensor, v: Tensor, *options: Any, **named: Any) -> Tensor:
    """Attention in each element of (B, T, H, D) batches."""
    bounds = (torch.arange(each.shape[0] + 1, device="cpu") * each.shape[1] for each in (q, k))
    rows = (each.flatten(0, 1) for each in (q, k, v))
    return _attend(*rows, *bounds, *options, **named).unflatten(0, q.shape[:2])


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **named: Any) -> Tensor:
    """The same with keys and values as (B, T, 2, H, D)."""
    return flash_attn_func(q, *kv.unbind(2), *options, **named)


def flash_attn_qkvpacked_func(qkv: Tensor, *options: Any, **named: Any) -> Tensor:
    """The same with all three as (B, T, 3, H, D)."""
    return flash_attn_func(*qkv.unbind(2), *options, **named)
