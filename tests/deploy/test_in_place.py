"""A file that is labelled in place keeps all that it held, or is refused untouched."""

import os
import random

import pytest

import file_contents
import odd_files
from strewn import _native, io

FILES = int(os.environ.get("STREWN_ODD_FILES", "60"))


@pytest.mark.parametrize(
    ("make", "contents"),
    [
        (odd_files.ply, file_contents.ply),
        (odd_files.pcd, file_contents.pcd),
        (odd_files.las, file_contents.las),
        (odd_files.table, file_contents.table),
        (odd_files.pts, file_contents.table),
    ],
    ids=["ply", "pcd", "las", "table", "pts"],
)
def test_a_file_keeps_all_that_it_held_or_is_refused(tmp_path, capfd, model_path, make, contents):
    refused = 0
    for seed in range(FILES):
        suffix, file, *mended = make(random.Random(seed))
        path = tmp_path / f"{seed}.{suffix}"
        path.write_bytes(file)
        arguments = ["strewn", "segment", model_path, path, "-o", path, "--threads=1", "--relabel"]
        status = _native.run_command(list(map(str, arguments)))
        complaints = capfd.readouterr().err
        if status == 0:
            assert contents(path.read_bytes()) == contents(*mended or [file]), path.name
            assert set(io.read(path)["classification"].tolist()) & {2, 5, 6}, path.name
        else:
            assert path.read_bytes() == file, path.name
            assert path.name in complaints
            refused += 1
    assert len(os.listdir(tmp_path)) == FILES
    assert refused < 0.7 * FILES


def test_a_sweep_has_no_place_for_classes(tmp_path, model_path):
    io.write(path := tmp_path / "a.bin", {"positions": [[1.5, 2, 3]], "intensity": [0.5]})
    file = path.read_bytes()
    assert _native.run_command(["strewn", "segment", str(model_path), str(path), "-o", str(path)])
    assert path.read_bytes() == file
