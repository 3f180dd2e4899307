"""Train a graph convolutional network to label nodes, on a generated graph or on your own.

A file is an .npz with `edge_index` (2, edges), `x` (nodes, features) and `y` (nodes,). It may also
list nodes in `train_idx`, `val_idx` and `test_idx`; otherwise they are split at random. A node with
a negative label is left out of that split.
"""

import argparse
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from strewn.scatter import EdgePlan, scatter_sum

SPLITS = ("train_idx", "val_idx", "test_idx")


@dataclass
class Graph:
    edges: Tensor
    features: Tensor
    labels: Tensor
    splits: list[Tensor]  # the nodes to train on, to choose an epoch by, and to score


def random_splits(labels: Tensor) -> list[Tensor]:
    known = (labels >= 0).nonzero()[:, 0]
    return list(
        known[torch.randperm(len(known))].tensor_split([len(known) // 5, len(known) * 2 // 5])
    )


def generate(nodes: int = 3000, classes: int = 6, degree: int = 4) -> Graph:
    """Communities whose nodes link mostly to each other, with features too noisy to use alone."""
    labels = torch.arange(nodes) % classes
    sources = torch.arange(nodes).repeat(degree)
    anyone = torch.randint(nodes, sources.shape)
    fellow = anyone - labels[anyone] + labels[sources]
    targets = torch.where(torch.rand(len(sources)) < 0.75, fellow, anyone)
    features = 0.25 * torch.randn(classes, 32)[labels] + torch.randn(nodes, 32)
    edges = torch.stack([sources, targets])
    return Graph(torch.cat([edges, edges.flip(0)], 1), features, labels, random_splits(labels))


def load(path: Path) -> Graph:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz file" if path.exists() else "there is no such file")
    with np.load(path) as file:
        if missing := [name for name in ("edge_index", "x", "y") if name not in file]:
            raise ValueError(f"it has no array {missing[0]}")
        edges, labels = (
            torch.from_numpy(file[key].astype(np.int64)) for key in ("edge_index", "y")
        )
        features = torch.from_numpy(file["x"].astype(np.float32))
        splits = [torch.from_numpy(file[name].astype(np.int64)) for name in SPLITS if name in file]
    if edges.dim() != 2 or len(edges) != 2:
        raise ValueError(f"edge_index has shape {tuple(edges.shape)}, but must be (2, edges)")
    if features.dim() != 2 or labels.shape != features.shape[:1]:
        raise ValueError(f"x has shape {tuple(features.shape)} and y {tuple(labels.shape)}")
    if len(splits) not in (0, len(SPLITS)):
        raise ValueError(f"it must have all of {', '.join(SPLITS)}, or none")
    splits = splits or random_splits(labels)
    for name, nodes in zip(("edge_index", *SPLITS), (edges, *splits), strict=True):
        if nodes.numel() and not 0 <= nodes.min() <= nodes.max() < len(labels):
            raise ValueError(f"{name} names a node outside 0..{len(labels)}")
    if not all(len(nodes) and labels[nodes].min() >= 0 for nodes in splits):
        raise ValueError("each split needs nodes, and all of them a label")
    return Graph(edges, features, labels, splits)


class Network(nn.Module):
    """Two graph convolutions (Kipf and Welling, 2017) that share one plan."""

    def __init__(self, graph: Graph, hidden: int) -> None:
        super().__init__()
        nodes, features = graph.features.shape
        sources, targets = torch.cat([graph.edges, torch.arange(nodes).expand(2, -1)], 1)
        degrees = scatter_sum(torch.ones(len(targets)), targets, dim_size=nodes)
        self.plan = EdgePlan(sources, targets, nodes)
        self.edge_weights = (degrees[sources] * degrees[targets]).rsqrt()
        self.first = nn.Linear(features, hidden)
        self.second = nn.Linear(hidden, int(graph.labels.max()) + 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.plan.gather_scatter(self.first(features), self.edge_weights).relu()
        hidden = dropout(hidden, 0.6, self.training)
        return self.plan.gather_scatter(self.second(hidden), self.edge_weights)


def train(graph: Graph, hidden: int, epochs: int) -> tuple[float, float]:
    """The best validation accuracy, and the test accuracy of that epoch."""
    network = Network(graph, hidden)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-3)
    (training, *held_out), best = graph.splits, (-1.0, 0.0)
    for epoch in range(1, epochs + 1):
        loss = cross_entropy(network.train()(graph.features)[training], graph.labels[training])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            is_right = network.eval()(graph.features).argmax(1) == graph.labels
        validation, test = (is_right[nodes].float().mean().item() for nodes in held_out)
        if validation > best[0]:
            best = validation, test
        if epoch % 25 == 0:
            print(f"epoch {epoch:4}  loss {loss.item():.3f}  validation {validation:.1%}")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default a graph is generated")
    parser.add_argument("--epochs", type=int, default=100, help="default 100")
    parser.add_argument("--hidden", type=int, default=32, help="channels (default 32)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.epochs, arguments.hidden) < 1:
        parser.error("--epochs and --hidden must be positive")
    torch.manual_seed(arguments.seed)
    try:
        graph = generate() if arguments.file is None else load(arguments.file)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        sys.exit(f"cannot use {arguments.file}: {error}")
    print(f"{len(graph.labels):,} nodes, {graph.edges.shape[1]:,} edges")
    start = time.perf_counter()
    validation, test = train(graph, arguments.hidden, arguments.epochs)
    seconds = time.perf_counter() - start
    print(f"test accuracy {test:.1%} (validation {validation:.1%}) after {seconds:.1f} s")


if __name__ == "__main__":
    main()
