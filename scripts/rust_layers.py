"""Fails on Rust code that imports against the layers. Python's layers are in pyproject.toml.

A name may import only what follows a later `>`, so there can be no circle. Tests are exempt.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CRATES = "strewn-py > strewn-cli > strewn-survey > strewn-model strewn-io strewn-onnx > strewn"
MODULES = {
    "strewn": """conv norm sphere points attention boxes > gemm coords > segment strided
        > element rows > simd > exec > memory > dtype error""",
    "strewn-io": """raster reader writer > meaning > origin > formats > records colours notes
        > cloud > attribute names > options output report source stream system > error numbers""",
    "strewn-model": """quantize segment > model > ready runtime > program > ops > sites plans
        > format > features > tiling > progress > error""",
    "strewn-onnx": "ops > operator > context node plans > tensor > api",
    "strewn-survey": """cloud crops describe evaluate quantize segment > pipeline
        > outputs report stages > surface > tiles > inputs simulate terrain
        > loss observer picture points > error""",
    "strewn-cli": """evaluate heights info quantize raster segment train voxelize
        > cluster > model watcher > arguments > report wildcards""",
    "strewn-py": """attention boxes crops quantize survey terrain
        > command conv io model norm picture points segment sphere strided
        > coords gemm signals > arena arrays threads > errors exports""",
}

ROOT_ITEM = "lib.rs"
NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S
)
# rustfmt closes a module at the indentation that opened it.
INLINE_MODULE = re.compile(r"^( *)(?:pub\S* )?mod \w+ \{$.*?^\1\}", re.M | re.S)
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+(?:;| \{$.*?^\})", re.M | re.S)


def ranks(order: str) -> dict[str, int]:
    return {name: rank for rank, layer in enumerate(order.split(">")) for name in layer.split()}


def code_of(file: Path) -> str:
    """The file without its comments, strings and tests, but with all its lines."""
    text = file.read_text("utf-8")
    for pattern in (NOT_CODE, TEST_MODULE):
        text = pattern.sub(lambda found: "\n" * found[0].count("\n"), text)
    return text


def branches(tree: str) -> list[str]:
    """The paths of the group that `tree` starts with, or else its first path."""
    if not tree.startswith("{"):
        return [tree.partition(";")[0]]
    paths, depth = [""], 0
    for character in tree:
        depth += (character == "{") - (character == "}")
        if depth == 0:
            break
        if depth == 1 and character in "{,":
            paths.append("")
        else:
            paths[-1] += character
    return [path.strip() for path in paths if path.strip()]


def head(path: str) -> str:
    return re.split(r"[^\w*]", re.sub(r"^(crate|self)::", "", path))[0]


def owners(root: str, sources: dict[tuple[str, ...], str]) -> dict[str, str | None]:
    """The module behind each name at a crate's root. None for what belongs to no layer."""
    modules = re.findall(r"^(?:pub\S* )?mod (\w+)", root, re.M)
    found: dict[str, str | None] = {}
    for tree in re.findall(r"^(?:pub\S* )?use ([^;]+)", root, re.M):
        for path in branches(tree):
            owner = head(path) if head(path) in modules else None
            found |= dict.fromkeys(re.findall(r"(\w+)\s*(?:[,}]|$)", path), owner)
    for parts, code in sources.items():
        found |= dict.fromkeys(re.findall(r"macro_export\]\s*macro_rules! (\w+)", code), parts[0])
    return found | {name: name for name in modules}


def names_from_root(code: str, depth: int) -> Iterator[tuple[int, str]]:
    """Each line and name that a module `depth` below its crate's root takes from that root."""
    inline = [found.span() for found in INLINE_MODULE.finditer(code)]
    for found in re.finditer(r"\bcrate::|\b(?:super::)+", code):
        nesting = depth + sum(start < found.start() < end for start, end in inline)
        if found[0] == "crate::" or found[0].count("super") == nesting:
            for path in branches(code[found.end() :]):
                yield code.count("\n", 0, found.start()) + 1, head(path)


def module_faults(source: Path, order: str) -> Iterator[str]:
    files = {
        tuple(
            part for part in file.relative_to(source).with_suffix("").parts if part != "mod"
        ): file
        for file in sorted(source.rglob("*.rs"))
        if file.stem != "tests" and file not in (source / "lib.rs", source / "main.rs")
    }
    sources = {parts: code_of(file) for parts, file in files.items()}
    rank, owner = ranks(order), owners(code_of(source / "lib.rs"), sources)
    for module in sorted({name for name in owner.values() if name and name not in rank}):
        yield f"{source}: the module {module} has no layer in {Path(__file__).name}"
    for parts, code in sources.items():
        for line, name in names_from_root(code, len(parts)):
            user, used = parts[0], owner.get(name, ROOT_ITEM)
            is_ranked = user in rank and used in rank and used != user
            if used == ROOT_ITEM or (is_ranked and rank[str(used)] <= rank[user]):
                yield f"{files[parts]}:{line}: {name} leads to {used}, which is not below {user}"


def faults(crates: Path) -> Iterator[str]:
    rank = ranks(CRATES)
    for manifest in sorted(crates.glob("*/Cargo.toml")):
        crate = manifest.parent.name
        if crate not in rank:
            yield f"{manifest}: the crate has no layer in {Path(__file__).name}"
            continue
        linked = re.sub(
            r"\[dev-dependencies\].*?(\n\[|\Z)", "", manifest.read_text("utf-8"), flags=re.S
        )
        for used in re.findall(r"^strewn[\w-]*", linked, re.M):
            if used in rank and rank[used] <= rank[crate]:
                yield f"{manifest}: {crate} depends on {used}, which is not below it"
        yield from module_faults(manifest.parent / "src", MODULES.get(crate, ""))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parents[1] / "crates")) or None)
