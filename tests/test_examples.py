"""The example scripts run, and do what they say."""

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


def test_the_one_face_is_found_in_a_picture_not_trained_on(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["find_faces.py"])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "find_faces.py"))
    (line,) = capsys.readouterr().out.splitlines()
    left, top, right, bottom = map(int, line.split()[2:])
    assert left < 225 < 305 < right < left + 300 and top < 185 < 280 < bottom  # eyes and mouth
    assert (tmp_path / "faces.png").exists()
