"""Scores from true and predicted classes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from strewn import _native


def score(truth: np.ndarray, guess: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """What `strewn evaluate --json` gives, from each point's place among the classes.

    A truth of -1 is a code that no class lists, which counts only against precision.
    """
    truth, guess = (np.require(each, np.int64, ["C", "A"]) for each in (truth, guess))
    scores = json.loads(_native.score_classes(truth, guess, list(names)))
    by_name = [key for key, value in scores.items() if isinstance(value, dict)]
    return scores | {key: {name: scores[key][name] for name in names} for key in by_name}
