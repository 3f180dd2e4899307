"""Check both GPU back ends against Rust, time them beside their peers, and sweep Triton's blocks.

It needs strewn's wheel and torch, and uses spconv-triton and torch-harmonics where installed.
"""

import argparse
import importlib.metadata
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import torch

import gpu_cases
import gpu_jobs
import gpu_parity
import gpu_sweep
import strewn
from gpu_jobs import ABSENT, Failure, Job, Setup, Time
from gpu_work import BACKENDS

Results = dict[str, Any]
"""One case's result or `Failure` for each engine."""


class Report:
    """Markdown that is printed and written as it comes, so an interrupted run keeps its rows."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def say(self, line: str = "") -> None:
        print(line, flush=True)
        print(line, file=self._file, flush=True)

    def table(
        self,
        title: str,
        columns: Sequence[str],
        outcomes: Iterator[tuple[Job, Any]],
        rows: Callable[[Results], Iterator[Sequence[str]]],
    ) -> bool:
        """Writes a section, and tells whether every job that could run gave a result."""
        self.say(
            f"\n## {title}\n\n| case | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}"
        )
        failures = []
        for case, group in itertools.groupby(outcomes, lambda outcome: outcome[0].case):
            results = {job.engine: result for job, result in group}
            for cells in rows(results):
                self.say(f"| {case} | {' | '.join(cells)} |")
            for name, result in results.items():
                if isinstance(result, Failure) and result != ABSENT:
                    failures.append(f"- {case}, {name}: {result.reason}")
        for line in ["", *failures] if failures else ():
            self.say(line)
        return not failures


def _cell(result: Any) -> str:
    if isinstance(result, Failure):
        return result.reason if result in (ABSENT, gpu_jobs.NOT_REACHED) else "FAILED"
    if isinstance(result, Time):
        return f"{1e3 * result.total:.3f} ({1e3 * result.host:.3f})"
    return f"{result:.1e}"


def _parity_rows(results: Results) -> Iterator[list[str]]:
    yield [_cell(results[name]) for name in BACKENDS]


def _timing_rows(results: Results) -> Iterator[list[str]]:
    ours = [results[name] for name in BACKENDS]
    best = min((each.total for each in ours if isinstance(each, Time)), default=None)
    peers = {name: result for name, result in results.items() if name not in BACKENDS}
    for name, result in peers.items():
        gain = f"{result.total / best:.2f}x" if best and isinstance(result, Time) else ""
        yield [*map(_cell, ours), name, _cell(result), gain]
    if not peers:
        yield [*map(_cell, ours), "", "", ""]


def _sweep_rows(results: Results) -> Iterator[list[str]]:
    own = results[gpu_sweep.TABLE]
    for name, result in results.items():
        if isinstance(result, Failure):
            yield [name, "", _cell(result), ""]
        else:
            gain = "" if isinstance(own, Failure) else f"{own[0].total / result[0].total:.2f}x"
            yield [name, result[1], _cell(result[0]), gain]


def _version(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"no {package}"


def _processes(device: torch.device) -> int:
    """How many may compile at once, each with a network's worth of the card's memory."""
    cores = min(os.cpu_count() or 1, 12)
    if device.type != "cuda":
        return cores
    return max(min(cores, torch.cuda.get_device_properties(device).total_memory // (6 << 30)), 1)


def write_report(report: Report, setup: Setup, wanted: Sequence[str], seconds: float) -> bool:
    """Whether parity passed."""
    device, deadline = setup.device, time.monotonic() + seconds
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "Triton's interpreter"
    versions = ", ".join(map(_version, ("torch", "triton", "spconv-triton")))
    report.say(f"# strewn {strewn.__version__} on {name}\n\n{versions}.")
    report.say(f"{setup.scan.name if setup.scan else 'A generated sweep'}, at scale {setup.scale}.")
    report.say("Times are in ms until the work is done, and in brackets until it is issued.")
    parity, timing, sweep = (_chosen(section, setup, wanted) for section in _SECTIONS)

    def run(jobs: Sequence[Job], processes: int, share: float) -> Iterator[tuple[Job, Any]]:
        return gpu_jobs.run(jobs, processes, share * (deadline - time.monotonic()))

    processes, has_passed = _processes(device), True
    if parity:
        outcomes = run(parity, processes, 0.35 if timing or sweep else 1)
        has_passed = report.table("Parity: error against Rust", BACKENDS, outcomes, _parity_rows)
    sweep = sweep if has_passed else []
    if device.type == "cuda" and processes > 1:
        print("\nCompiling in parallel, to time alone afterwards.", flush=True)
        # The peer tunes itself by its clock and keeps the choice, so it must never share the card.
        ours = [job for job in timing if job.engine in BACKENDS] + sweep
        list(run(ours, processes, 0.3))
    if timing:
        columns = *BACKENDS, "peer", "its time", "gain of the faster back end"
        report.table("Timing", columns, run(timing, 1, 0.7 if sweep else 1), _timing_rows)
    if sweep:
        headings = "variant", "rows, inputs, outputs, stages, parts", "time", "gain"
        report.table("Blocks", headings, run(sweep, 1, 1), _sweep_rows)
    if not has_passed:
        report.say("\n**Parity did not pass**, so no block was swept.")
    return has_passed


_SECTIONS = {"parity": gpu_parity.jobs, "timing": gpu_cases.jobs, "sweep": gpu_sweep.jobs}


def _chosen(section: str, setup: Setup, wanted: Sequence[str]) -> list[Job]:
    def is_wanted(job: Job) -> bool:
        return any(each.lower() in f"{section}/{job.case}".lower() for each in wanted or [""])

    return list(filter(is_wanted, _SECTIONS[section](setup)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="*", help="parts of names, such as parity/ or U-Net")
    parser.add_argument("--scan", type=Path, help="a point-cloud file, in place of generated data")
    parser.add_argument("--scale", type=float, help="multiplies the generated sizes")
    parser.add_argument(
        "--device", type=torch.device, default="cuda", help="cuda, or cpu to try it"
    )
    parser.add_argument("--minutes", type=float, default=9.5, help="what is left then is skipped")
    parser.add_argument("--report", type=Path, help="a new file; by default gpu-report-TIME.md")
    arguments = parser.parse_args()
    device, scale = arguments.device, arguments.scale
    if scale is None:
        scale = 1 if device.type == "cuda" else 0.0002
    if device.type not in ("cuda", "cpu"):
        parser.error(f"the device is {device}, but must be cuda or cpu")
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --device cpu runs a reduced version in the interpreter")
    if arguments.scan and not arguments.scan.is_file():
        parser.error(f"{arguments.scan} is not a file")
    for name, value in (("scale", scale), ("time", arguments.minutes)):
        if not 0 < value < math.inf:
            parser.error(f"the {name} is {value}, but must be positive")
    setup = Setup(device, scale, arguments.scan)
    if not any(_chosen(section, setup, arguments.filter) for section in _SECTIONS):
        parser.error(f"no case has {' or '.join(arguments.filter)} in its name")
    if device.type == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    path = arguments.report or Path(time.strftime("gpu-report-%Y%m%d-%H%M%S.md"))
    try:
        file = path.open("x", encoding="utf-8")
    except OSError as error:
        parser.error(f"cannot create {path}: {error.strerror}")
    with file:
        has_passed = write_report(Report(file), setup, arguments.filter, 60 * arguments.minutes)
    print(f"\nWrote {path}")
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
