"""`strewn train`, once the command has parsed its arguments."""

import importlib.util
import json
import sys
import warnings


def _tell(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(message))
    print(f"strewn: {kind}: {line}", file=sys.stderr)


def train(
    inputs: list[str], validate: list[str], output: str, init: str | None, keywords: str
) -> bool:
    """Train, print the scores or the failure, and say whether it succeeded."""
    options = {key: value for key, value in json.loads(keywords).items() if value is not None}
    if not importlib.util.find_spec("torch"):
        _tell("error", "training needs PyTorch, which this Python lacks: pip install torch")
        return False

    from strewn._torch import torch
    from strewn.survey import training

    if threads := options.pop("threads", None):
        torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            metrics = training.train(inputs, output, validate=validate, init=init, **options)
    except (OSError, ValueError, ArithmeticError, MemoryError, torch.OutOfMemoryError) as error:
        is_named = isinstance(error, OSError) and error.filename
        _tell("error", f"{error.filename}: {error.strerror}" if is_named else error)  # type: ignore[union-attr]
        return False
    if metrics:
        width = max(map(len, metrics["iou"]))
        lines = [
            f"{name:{width}}  " + ("absent" if iou is None else f"IoU {iou:.3f}")
            for name, iou in metrics["iou"].items()
        ]
        lines.append(f"mean IoU {metrics['miou']:.3f} on {metrics['validation']}")
        lines.append(f"the model and its report are in {output}")
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    return True
