"""The Python in the manual runs, as does that of each release, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples():
    """The name of each distinct page of Python blocks."""
    texts = {page.name: page.read_text("utf-8") for page in PAGES}
    for manual in sorted((ROOT / "tests/release/manuals").glob("*.md")):
        for page in manual.read_text("utf-8").split("\n## ")[1:]:
            texts[f"{manual.stem}:{page.split()[0]}"] = page
    names = {}
    for name, text in texts.items():
        names.setdefault(tuple(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), name)
    return [pytest.param(blocks, id=name) for blocks, name in names.items() if blocks]


@pytest.mark.parametrize("blocks", examples())
def test_python_blocks_run_in_order(blocks, tmp_path, monkeypatch):
    if "torch" in "".join(blocks):
        pytest.importorskip("torch")
    if "strewn.onnx" in "".join(blocks):
        pytest.importorskip("onnxscript")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks:
        exec(block, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
