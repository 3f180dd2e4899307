"""A run's report: one page that runs no script and fetches nothing."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from tqdm import tqdm

from strewn.survey.pictures import class_colours, png
from strewn.survey.validation import Piece

_MOST_PICTURES = 6
_UNSCORED, _RIGHT, _WRONG, _INK = "#b4b4b4", "#dedede", "#d7191c", "#222222"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem } h3 { font-size: 1rem; margin-bottom: .3rem }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left } small, figcaption, dt { color: #555 }
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); gap: 1.5rem }
figure { margin: 0 } img, svg { width: 100% } svg text { font-size: 13px; fill: #555 }
i { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
dl { display: grid; grid-template-columns: 9rem minmax(0, 1fr); gap: .3rem 1rem } dd { margin: 0 }
"""

Curve = tuple[str, Sequence[tuple[float, float | None]]]


def render(
    name: str, metrics: Mapping[str, Any], pieces: Sequence[Piece], guesses: Sequence[np.ndarray]
) -> bytes:
    """The page for a finished run. `guesses` are the classes predicted for each piece."""
    colours = dict(zip(metrics["classes"], class_colours(metrics["classes"]), strict=True))
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Training report: {escape(name)}</title><style>{_STYLE}</style>
<h1>Training report: {escape(name)}</h1>
<p><b>Mean IoU {metrics["miou"]:.3f}</b> on {escape(metrics["validation"])}, with the weights of
step {metrics["chosen_step"]:,} of {metrics["steps"]:,}. Training took
{tqdm.format_interval(metrics["train_seconds"])}.</p>
{"".join(f"<p><b>Warning:</b> {escape(text)}</p>" for text in metrics["warnings"])}
<h2>Classes</h2>{_classes(metrics, colours)}
<h2>Curves</h2>{_curves(metrics, colours)}
<h2>Confusion matrix</h2>{_confusion(metrics["confusion"], colours)}
<h2>Truth and prediction</h2>{_pictures(pieces, guesses, colours)}
<h2>Settings</h2>{_settings(metrics)}
</html>
"""
    # A file's name need not be valid Unicode.
    return page.encode("utf-8", "backslashreplace")


def _key(name: str, colour: str) -> str:
    return f'<i style="background:{colour}"></i><bdi>{escape(name)}</bdi>'


def _legend(colours: Iterable[tuple[str, str]]) -> str:
    return " &emsp;".join(_key(*pair) for pair in colours)


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _classes(metrics: Mapping[str, Any], colours: Mapping[str, str]) -> str:
    rows = []
    for (name, codes), counts in zip(metrics["codes"].items(), metrics["confusion"], strict=False):
        ratios = (metrics[key][name] for key in ("iou", "precision", "recall"))
        cells = [
            ", ".join(map(str, codes)),
            f"{metrics['input_points'][name]:,}",
            f"{sum(counts):,}",
        ]
        cells += ["none" if ratio is None else f"{ratio:.3f}" for ratio in ratios]
        rows.append(f"<th>{_key(name, colours[name])}</th><td>{'</td><td>'.join(cells)}</td>")
    headings = "Class", "Codes", "Points in the inputs", "Scored", "IoU", "Precision", "Recall"
    return _table(headings, rows)


def _confusion(matrix: Sequence[Sequence[int]], colours: Mapping[str, str]) -> str:
    keys, rows = [_key(*pair) for pair in colours.items()], []
    for true, counts in enumerate(matrix):
        row = f"<th>{[*keys, 'Other codes'][true]}</th>"
        for predicted, count in enumerate(counts):
            share, tint = (
                count / max(sum(counts), 1),
                "61 126 166" if predicted == true else "215 25 28",
            )
            row += f'<td style="background:rgb({tint} / {0.4 * share**0.5:.2f})">'
            row += f"{count:,}<br><small>{share:.1%}</small></td>"
        rows.append(row)
    return _table(["True &darr; Predicted &rarr;", *keys], rows)


def _curves(metrics: Mapping[str, Any], colours: Mapping[str, str]) -> str:
    history, steps = metrics["history"], metrics["steps"]
    ious: list[Curve] = [
        (colour, [(entry["step"], entry["iou"][name]) for entry in history])
        for name, colour in colours.items()
    ]
    ious.append((_INK, [(entry["step"], entry["miou"]) for entry in history]))
    legend = _legend([*colours.items(), ("mean", _INK)])
    charts = [
        _chart("Training loss, by step", [(_INK, metrics["loss"])], steps),
        _chart(f"Validation IoU, by step<br>{legend}", ious, steps),
    ]
    return f'<div class="row">{"".join(charts)}</div>'


def _chart(caption: str, curves: Sequence[Curve], steps: int) -> str:
    known = [(colour, [(x, y) for x, y in line if y is not None]) for colour, line in curves]
    values = [y for _, line in known for _, y in line]
    tick = next(
        unit * 10.0**power
        for power in range(-2, 40)
        for unit in (1, 2, 5)
        if 5 * unit * 10.0**power >= max(values) - min(values)
    )
    low = int(min(values) // tick)
    high = max(low + 1, int(np.ceil(max(values) / tick)))

    def at(step: float, value: float) -> tuple[float, float]:
        up = (value / tick - low) / (high - low)
        return round(45 + 430 * step / steps, 1), round(235 - 225 * up, 1)

    marks = []
    for level in range(low, high + 1):
        y = at(0, level * tick)[1]
        marks.append(f'<path d="M45 {y}h430" stroke="#e2e2e2"/>')
        marks.append(f'<text x="38" y="{y + 4}" text-anchor="end">{level * tick:.3g}</text>')
    for step in sorted({steps * quarter // 4 for quarter in range(5)}):
        marks.append(f'<text x="{at(step, 0)[0]}" y="255" text-anchor="middle">{step}</text>')
    for colour, line in known:
        places = [at(*point) for point in line]
        path = " ".join(f"{x},{y}" for x, y in places)
        marks.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        if len(places) <= 20:
            marks += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in places]
    chart = f'<svg viewBox="0 0 500 262" role="img">{"".join(marks)}</svg>'
    return f"<figure>{chart}<figcaption>{caption}</figcaption></figure>"


def _pictures(
    pieces: Sequence[Piece], guesses: Sequence[np.ndarray], colours: Mapping[str, str]
) -> str:
    def errors(number: int) -> int:
        truth = pieces[number].labels
        return int(((truth != guesses[number]) & (truth >= 0)).sum())

    legend = _legend([*colours.items(), ("not scored", _UNSCORED)])
    parts = [f"<p>Seen from the south, with the most errors first.<br>{legend}</p>"]
    palette = [*colours.values(), _UNSCORED]
    for number in sorted(range(len(pieces)), key=errors, reverse=True)[:_MOST_PICTURES]:
        piece = pieces[number]
        truth, guess = piece.labels[piece.inside], guesses[number][piece.inside]
        positions = piece.voxels[piece.inside]
        is_wrong = (truth != guess) & (truth >= 0)
        wrong = f"Errors: {is_wrong.sum():,} of {(truth >= 0).sum():,} points"
        panels = {
            "Truth": png(positions, truth, palette),
            "Prediction": png(positions, guess, palette),
            wrong: png(positions, is_wrong, [_RIGHT, _WRONG]),
        }
        figures = "".join(
            f'<figure><img alt="{caption}" src="data:image/png;base64,'
            f'{base64.b64encode(image).decode()}"><figcaption>{caption}</figcaption></figure>'
            for caption, image in panels.items()
        )
        parts.append(f'<h3>{escape(piece.name)}</h3><div class="row">{figures}</div>')
    return "".join(parts)


def _settings(metrics: Mapping[str, Any]) -> str:
    listed = {
        "Inputs": metrics["inputs"],
        "Validation files": metrics["validate"],
        "Started from": metrics["init"],
        "Features": metrics["features"],
        "Voxel size": [f"{metrics['voxel_size']:g} m"],
        "Density": [f"{metrics['density']:.1f} points a square metre"],
        "Seed": [str(metrics["seed"])],
        "Processes": [str(metrics["processes"])],
    }
    entries = (
        f"<dt>{term}</dt><dd>{'<br>'.join(map(escape, lines))}</dd>"
        for term, lines in listed.items()
        if lines
    )
    return f"<dl>{''.join(entries)}</dl>"
