"""Keeps the weights of a run that diverged out of a model file."""

import json
from collections.abc import Mapping

import numpy as np


def check_weights(graph: str, tensors: Mapping[str, np.ndarray]) -> None:
    """Raise ValueError, naming the layer, if a tensor of the graph is not finite.

    The infinities of a mask pass: those of a constant, and negative ones that are only added.
    """
    for node in json.loads(graph)["nodes"]:
        for field in filter(node.get, ("weight", "bias", "scale", "shift", "values")):
            values = tensors[node[field]]
            wrong = np.isnan(values) if field == "values" else ~np.isfinite(values)
            if field == "shift" and (tensors[node["scale"]] == 1).all():
                wrong &= values != -np.inf
            if wrong.any():
                layer = f"layer '{node['layer']}'" if node["layer"] else "the model itself"
                raise ValueError(
                    f"in {layer}, {wrong.sum()} of the {wrong.size} numbers of the {field} are not "
                    f"finite, such as {values[wrong][0]}. Training may have diverged"
                )
