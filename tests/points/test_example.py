import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

EXAMPLE = Path(__file__).parents[2] / "examples" / "point_transformer.py"


@pytest.mark.rust_only
def test_the_point_transformer_learns_a_generated_town():
    result = subprocess.run([sys.executable, EXAMPLE, "--steps=30"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "generated" in result.stdout
    assert float(re.findall(r"mean IoU (\S+)", result.stdout)[0]) > 0.7
