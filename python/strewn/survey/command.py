"""`strewn train`."""

import argparse
import importlib.util
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from strewn.survey.settings import READY_STEPS, STEPS, VOXEL_SIZE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _tell("error", f"{message} (see `strewn train --help`)")
        sys.exit(2)


def _parser() -> _Parser:
    parser = _Parser(
        prog="strewn train",
        usage="%(prog)s INPUT... --classes NAME=CODES... -o RUN [OPTIONS]",
        description="Train a network on classified point clouds. RUN gets model.safetensors for "
        "`strewn segment`, checkpoint.pt, metrics.json and report.html.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument

    def add_list(flag: str, metavar: str, help: str) -> None:
        add(flag, nargs="+", action="extend", metavar=metavar, help=help)

    add("inputs", nargs="+", metavar="INPUT", help="a classified file, a folder, or @list.txt")
    add("-o", "--output", required=True, metavar="RUN", help="the folder for the results")
    add_list(
        "--classes",
        "NAME=CODES",
        "such as ground=2 vegetation=5,3,4 building=6. A class's first code is the one written; "
        "points of other codes are seen, but not learnt",
    )
    add("--attribute", metavar="NAME", help="holds the true classes (default classification)")
    add_list("--validate", "INPUT", "files to score on (default: areas of the inputs, set aside)")
    add(
        "--steps",
        type=int,
        metavar="N",
        help=f"default {READY_STEPS} from airborne, or else {STEPS}",
    )
    add(
        "--voxel-size",
        type=float,
        metavar="METRES",
        help=f"default: the initial model's, or {VOXEL_SIZE}",
    )
    add_list("--features", "FEATURE", "default: the initial model's, and any intensity and colours")
    add(
        "--init",
        metavar="MODEL",
        help="start from airborne (default), an earlier run's model, or none",
    )
    add(
        "--ignore-class",
        nargs="+",
        action="extend",
        type=_codes,
        metavar="CODES",
        help="classes that are hidden from the network",
    )
    add("--resume", action="store_true", help="go on from RUN's checkpoint, if it has one")
    add("--overwrite", action="store_true", help="replace the run that RUN holds")
    add("--units", help="of the files, whatever they state: metre, foot, us-foot, or XY,Z")
    add("--device", help="a PyTorch device, such as cuda (default cpu)")
    add("--threads", type=int, metavar="N", help="default: PyTorch's")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--quiet", action="store_true", help="show no progress")
    add = parser.add_argument_group("for an input that is ambiguous").add_argument
    add("--format", metavar="NAME", help="in place of the extension")
    add("--delimiter", type=_mark, metavar="CHAR", help="of text; 'tab' and 'space' work too")
    add("--decimal", metavar="CHAR", help="the decimal mark of text, '.' or ','")
    add("--columns", metavar="NAMES", help="as in x,y,z,_,classification; _ is left out")
    add("--skip", type=int, metavar="N", help="the lines to ignore at the top of text")
    return parser


def _codes(text: str) -> list[int]:
    return [int(code) for code in text.split(",")]


def _mark(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _tell(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(message))
    print(f"strewn: {kind}: {line}", file=sys.stderr)


def main(arguments: Sequence[str]) -> int:
    """Run the command on the arguments after `train`, and return its exit status."""
    parser = _parser()
    options = vars(parser.parse_intermixed_args(arguments))
    if not options.keys() & {"classes", "init", "resume"}:
        parser.error("--classes is required, such as --classes ground=2 building=6")
    if "ignore_class" in options:
        options["ignore_class"] = [code for codes in options["ignore_class"] for code in codes]
    if (threads := options.pop("threads", None)) is not None and not 0 < threads <= 1024:
        parser.error(f"--threads is {threads}, but must be from 1 to 1024")
    if not importlib.util.find_spec("torch"):
        _tell("error", "training needs PyTorch, which this Python lacks: pip install torch")
        return 1

    from strewn._torch import torch
    from strewn.survey.training import train

    if threads:
        torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            metrics = train(**options)
    except (OSError, ValueError, ArithmeticError, MemoryError, torch.OutOfMemoryError) as error:
        is_named = isinstance(error, OSError) and error.filename
        _tell("error", f"{error.filename}: {error.strerror}" if is_named else error)  # type: ignore[union-attr]
        return 1
    if metrics:
        width = max(map(len, metrics["iou"]))
        lines = [
            f"{name:{width}}  " + ("absent" if iou is None else f"IoU {iou:.3f}")
            for name, iou in metrics["iou"].items()
        ]
        lines.append(f"mean IoU {metrics['miou']:.3f} on {metrics['validation']}")
        lines.append(f"the model and its report are in {options['output']}")
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    return 0
