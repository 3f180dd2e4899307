"""Time each family of operations beside whichever peers are installed, as a Markdown table."""

import argparse
import contextlib
import importlib
import statistics
import warnings
from dataclasses import dataclass
from pathlib import Path

import machine
from case import Case

FAMILIES = (
    "convolution",
    "runtime",
    "onnx",
    "points",
    "boxes",
    "scatter",
    "disco",
    "strided",
    "io",
)
ROUNDS = 3
COLUMNS = ("case", "ms", "fastest peer", "its ms", "speed-up", "MB", "its MB", "of peak")


@dataclass
class Result:
    """Each engine's time and the memory that its call adds, strewn first."""

    case: Case
    seconds: dict[str, float]
    memory: dict[str, int | None]

    @property
    def own(self) -> str:
        return next(iter(self.seconds))

    @property
    def peer(self) -> str | None:
        return min(list(self.seconds)[1:], key=self.seconds.__getitem__, default=None)

    @property
    def speed_up(self) -> float | None:
        return self.seconds[self.peer] / self.seconds[self.own] if self.peer else None


def measure(case: Case) -> Result:
    (own, build), *peers = case.engines.items()
    calls = {own: build()}
    for name, build in peers:
        with contextlib.suppress(ImportError):
            calls[name] = build()
    for call in calls.values():
        call()
    memory = {name: machine.peak_bytes(call) for name, call in calls.items()}
    # The engines take turns, so that a drift in the machine's speed reaches all alike.
    rounds = [{name: machine.seconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return Result(case, {n: statistics.median(each[n] for each in rounds) for n in calls}, memory)


def row(result: Result, flops: float, bandwidth: float) -> list[str]:
    def milliseconds(name: str | None) -> str:
        return f"{float(f'{1e3 * result.seconds[name]:.3g}'):g}" if name else ""

    def megabytes(name: str | None) -> str:
        size = result.memory.get(name or "")
        return "" if size is None else f"{size / 1e6:.0f}"

    case, own, peer = result.case, result.own, result.peer
    ideal, limit = max((case.flops / flops, "FMA"), (case.traffic / bandwidth, "memory"))
    share = f"{ideal / result.seconds[own]:.0%} {limit}" if ideal else ""
    ratio = f"{result.speed_up:.1f}x" if peer else ""
    times = milliseconds(own), peer or "", milliseconds(peer), ratio
    return [case.name, *times, megabytes(own), megabytes(peer), share]


def draw(families: dict[str, list[Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    compared = {name: [each for each in results if each.peer] for name, results in families.items()}
    figure = Figure((8, 1 + 0.22 * sum(map(len, compared.values()))), layout="constrained")
    axes = figure.subplots()
    for family, results in compared.items():
        names, ratios = [each.case.name for each in results], [e.speed_up or 1 for e in results]
        bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, label=family)
        axes.bar_label(bars, [f" {ratio:.1f}x" for ratio in ratios], fontsize=8)
    axes.set(xscale="log", xlabel="speed-up over the fastest peer")
    axes.tick_params(labelsize=8)
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(compared), frameon=False, fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"some of: {' '.join(FAMILIES)}")
    parser.add_argument("--scan", type=Path, help="a point-cloud file, in place of generated data")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this picture")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"no family is called {unknown.pop()}; there are: {' '.join(FAMILIES)}")
    if arguments.scan and not arguments.scan.is_file():
        parser.error(f"{arguments.scan} is not a file")
    warnings.simplefilter("ignore")

    flops, bandwidth = machine.peak_flops(), machine.peak_bandwidth()
    print(f"{machine.describe()}\nPeaks: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n")
    print("|", " | ".join(COLUMNS), "|\n|---|--:|---|--:|--:|--:|--:|--:|")
    families: dict[str, list[Result]] = {name: [] for name in arguments.families or FAMILIES}
    for family, results in families.items():
        print(f"| **{family}** {'|' * len(COLUMNS)}")
        for case in importlib.import_module(f"{family}_cases").cases(arguments.scan):
            results.append(measure(case))
            print("|", " | ".join(row(results[-1], flops, bandwidth)), "|", flush=True)
    if arguments.chart:
        draw(families, arguments.chart)


if __name__ == "__main__":
    main()
