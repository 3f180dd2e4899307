"""The training loss."""

import numpy as np
import torch


def segmentation_loss(
    scores: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Cross-entropy with a weight for each point, plus Lovász. A negative label is left out."""
    rows = torch.nonzero(labels >= 0).squeeze(1)
    labels, weights = labels[rows], weights[rows]
    # With the classes first, the softmax runs along whole rows, which is several times as fast.
    logarithms = scores.index_select(0, rows).T.contiguous().log_softmax(0)
    truth = labels == torch.arange(len(logarithms), device=labels.device)[:, None]
    entropy = -(logarithms * (truth * weights)).sum() / weights.sum().clamp(min=1e-12)
    return entropy + lovasz(logarithms.exp(), truth)


def exclusion_loss(scores: torch.Tensor, is_excluded: torch.Tensor, column: int) -> torch.Tensor:
    """Cross-entropy for points of which only one thing is known: that they are not of one class."""
    logarithms = scores[is_excluded].T.contiguous().log_softmax(0)
    others = torch.cat([logarithms[:column], logarithms[column + 1 :]])
    return -others.logsumexp(0).sum() / max(len(scores), 1)


def lovasz(chances: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """The Lovász extension of 1 - IoU, averaged over the classes that are present.

    Both arguments have a row for each class. See Berman, Rannen Triki and Blaschko (2018).
    """
    errors = (truth.to(chances.dtype) - chances).abs()
    with torch.no_grad():
        order = _descending(errors)
        missed = truth.gather(1, order).cumsum(1).to(errors.dtype)
        sizes = truth.sum(1, keepdim=True)
        wrong = torch.arange(1, errors.shape[1] + 1, device=errors.device)
        losses = wrong / (sizes + wrong - missed)
        slopes = torch.diff(losses, prepend=losses.new_zeros(len(losses), 1)) * (sizes > 0)
        slopes = torch.empty_like(slopes).scatter_(1, order, slopes)
    return (errors * slopes).sum() / (sizes > 0).sum().clamp(min=1)


def _descending(values: torch.Tensor) -> torch.Tensor:
    if values.is_cpu:  # NumPy's sort is vectorised.
        return torch.from_numpy(np.argsort(-values.detach().numpy()))
    return values.argsort(descending=True, stable=True)
