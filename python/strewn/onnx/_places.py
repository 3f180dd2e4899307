"""Names the layer and the line at which something happened."""

import functools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

_TORCH = f"{Path(torch.__file__).parent}{os.sep}"
_STREWN = f"{Path(__file__).parents[1]}{os.sep}"
_EXPORT = f"{Path(__file__).parent}{os.sep}"
_PYTHON = f"{sysconfig.get_path('stdlib')}{os.sep}"


@functools.cache
def is_torch(file: str) -> bool:
    """Whether it is code of torch or of Python's own library."""
    is_standard = file.startswith(_PYTHON) and "site-packages" not in file
    return is_standard or file.startswith((_TORCH, "<frozen")) or f"{os.sep}sympy{os.sep}" in file


def is_strewn(file: str) -> bool:
    return file.startswith(_STREWN)


def is_export(file: str) -> bool:
    return file.startswith(_EXPORT)


def first_line(error: BaseException) -> str:
    """Of an error's text, which in torch and the runtime can run to pages."""
    return str(error).strip().partition("\n")[0][:400]


def _described(name: str | None, kind: str, lines: list[tuple[str, int]]) -> str:
    """`lines` run from the innermost call outwards. The user's own comes before strewn's."""
    layer = f"the layer '{name}' ({kind})" if name else f"the network {kind}"
    outer = [each for each in lines if not (is_torch(each[0]) or is_export(each[0]))]
    own = [each for each in outer if not is_strewn(each[0])]
    for file, line in own or outer:
        text = linecache.getline(file, line).strip()
        return f"{layer}, at {Path(file).name}:{line}" + (f" (`{text}`)" if text else "")
    return layer


class Places:
    """The places in one network."""

    def __init__(self, network: torch.nn.Module) -> None:
        self._root = type(network).__name__
        self._names = {id(module): name for name, module in network.named_modules()}
        self._kinds = {name: type(module).__name__ for name, module in network.named_modules()}

    def of_frames(self, frames: Iterable[tuple[FrameType, int]]) -> str:
        """Given the frames and their lines, from the innermost outwards."""
        lines = []
        name = None
        for frame, line in frames:
            if frame.f_code.co_name == "named_results":
                break
            lines.append((frame.f_code.co_filename, line))
            if name is None and "self" in frame.f_code.co_varnames:
                name = self._names.get(id(frame.f_locals.get("self")))
        return _described(name, self._kinds.get(name or "", self._root), lines)

    def of_node(self, node: torch.fx.Node) -> str:
        """Given a node that was marked, or one that was decomposed from it."""
        return node.meta.get("stack_trace") or self.of_frames([])

    def here(self) -> str:
        """Of the code that is running."""
        return self.of_frames(traceback.walk_stack(sys._getframe(1)))

    def mark_new_nodes(self) -> None:
        """Gives this place to the nodes just traced. Torch's own stacks have only `forward`."""
        place = ""
        tracing = get_proxy_mode()
        for node in reversed(tracing.tracer.graph.nodes) if tracing else ():
            if node.op == "placeholder" or node.meta.get("stack_trace", "").startswith("the "):
                break
            node.meta["stack_trace"] = place = place or self.here()
