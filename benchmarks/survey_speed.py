"""Time `strewn classify`, `raster` and `segment` on a square kilometre and on a quarter of it,
beside laspy's reading and writing of the same LAZ file, and PDAL's SMRF if it is named. The files
are made by repeating the given tiles. It needs Linux."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from strewn import io

LASPY = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"
FORWARD = "--writers.las.forward=all"


def repeat(tiles: list[io.Cloud], side: float, count: int, path: Path) -> int:
    """Write `count` tiles as a square, in the format of the last, and return their points."""
    columns, parts = round(count**0.5), []
    for number, tile in zip(range(count), itertools.cycle(tiles)):
        corner = np.round(tile["positions"][:, :2].min(0) / side) * side
        shift = tiles[0]["positions"][0, :2].round() + np.multiply(divmod(number, columns), side)
        parts.append(tile | {"positions": tile["positions"] + [*(shift - corner), 0]})
    last = tiles[-1]
    whole = {
        name: np.concatenate(
            [part.get(name, np.zeros(len(part["positions"]), values.dtype)) for part in parts]
        )
        for name, values in last.items()
    }
    io.write(path, io.Cloud(whole, last.metadata))
    return len(whole["positions"])


def run(*command: object) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def programs(arguments: argparse.Namespace, source: Path, output: Path) -> dict[str, list[object]]:
    strewn = [sys.executable, "-m", "strewn"]
    commands: dict[str, list[object]] = {
        "laspy": [sys.executable, "-c", LASPY, source, output],
        "classify": [*strewn, "classify", source, "-o", output, "--relabel"],
        "raster": [*strewn, "raster", output, "-o", output.with_suffix(".tif"), "--cell", 0.5],
    }
    for model in arguments.models:
        commands[model.name] = [*strewn, "segment", model, source, "-o", output]
    if arguments.pdal:
        commands["SMRF"] = [arguments.pdal, "translate", source, output, "smrf", FORWARD]
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--tiles", nargs="+", type=Path, required=True, metavar="FILE")
    parser.add_argument("--side", type=float, default=50, help="of a tile, in metres (default 50)")
    parser.add_argument("--pdal", type=Path, metavar="PROGRAM")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        tiles, (count, path) = list(map(io.read, arguments.tiles)), arguments.write
        print(repeat(tiles, arguments.side, int(count), Path(path)))
        return

    print("| points | program | seconds | of laspy | µs a point | MB |\n|--:|---|--:|--:|--:|--:|")
    whole = round((1000 / arguments.side) ** 2)
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "survey.laz"), Path(folder, "labelled.laz")
        for count in (whole // 4, whole):
            # In a process of its own, since a child's peak memory starts from its parent's.
            maker = [sys.executable, *sys.argv, "--write", str(count), str(source)]
            points = int(subprocess.run(maker, check=True, stdout=subprocess.PIPE).stdout)
            commands = programs(arguments, source, output)
            rounds = [
                {name: run(*words) for name, words in commands.items()}
                for _ in range(arguments.rounds)
            ]
            times = {name: statistics.median(r[name][0] for r in rounds) for name in commands}
            for name, seconds in times.items():
                ratio, memory = seconds / times["laspy"], max(r[name][1] for r in rounds)
                figures = (
                    f"{seconds:.1f} | {ratio:.1f} | {seconds / points * 1e6:.2f} | {memory:.0f}"
                )
                print(f"| {points:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
