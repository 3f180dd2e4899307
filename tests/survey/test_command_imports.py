import subprocess
import sys

PROGRAM = """
import sys
sys.modules["torch"] = None
import strewn.survey
from strewn.__main__ import main
sys.argv[1:] = "train a.laz --classes ground=2 building=6 -o run".split()
sys.exit(main())
"""


def test_a_missing_torch_ends_in_one_line(tmp_path):
    command = [sys.executable, "-c", PROGRAM]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.endswith("pip install torch")


def test_the_command_starts_without_numpy_or_the_cluster():
    command = [sys.executable, "-X", "importtime", "-m", "strewn", "--version"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "strewn._native" in imported
    assert not {"numpy", "strewn.survey.cluster"} & set(imported)
