"""The example script runs, and does what it says."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_a_digit_is_recovered_from_its_descriptor(capsys, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.setattr("sys.argv", ["hog_loss.py", str(tmp_path / "digit.png")])
    runpy.run_path(str(EXAMPLES / "hog_loss.py"))
    assert (tmp_path / "digit.png").exists()
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
