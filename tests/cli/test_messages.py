"""Commands print in any encoding, and their messages lead to the cause."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from accel.models import LinearRegression

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE = EXAMPLES / "linear-1-input" / "data.csv"


def run(*arguments, **environment):
    command = [sys.executable, "-m", "accel", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True)


@pytest.mark.parametrize(
    ("encoding", "options", "expected"),
    [
        ("cp1252", "--model sinusoidal", "sin(2pi(x_1)"),
        ("cp932", "--degree 2", "R^2 = "),
        ("cp1251", "--degree 4", "(x_1)^4"),
    ],
)
def test_output_in_a_code_page(encoding, options, expected):
    result = run("fit", TABLE, *options.split(), PYTHONIOENCODING=encoding)
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout.decode(encoding)


def test_a_jax_platform_that_is_absent(xp):
    if xp.name != "jax" or Path("/dev/nvidiactl").exists():
        pytest.skip("needs JAX and no GPU")
    result = run("info", "--backend", "auto", JAX_PLATFORMS="cuda")
    assert result.returncode == 0, result.stderr
    assert b"selected: numpy" in result.stdout and b"unavailable: backend 'jax'" in result.stdout


def test_swapped_arguments(cli, tmp_path):
    cli("fit", TABLE, "--save", tmp_path / "model")
    message = cli("predict", TABLE, tmp_path / "model").stderr
    assert "the model first" in message and "damaged" not in message


def test_animating_another_model(cli, tmp_path):
    options = ["--model", "logistic", "--solver", "gradient", "--animate", tmp_path / "x.gif"]
    message = cli("fit", TABLE, *options).stderr
    assert "linear model" in message and "--solver" not in message


def test_an_internal_error_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr(LinearRegression, "_train", lambda *_: int("a fault"))
    with pytest.raises(ValueError, match="internal error"):
        cli("fit", TABLE)


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a": ' + "9" * 5000 + "}"])
def test_a_configuration_that_python_cannot_hold(cli, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    result = cli("run", tmp_path / "config.json")
    assert result.exit_code == 2 and "config.json" in result.stderr


def test_a_trace_is_rounded(cli):
    config = TABLE.with_name("config.json")
    result = cli("run", config, "--textbook", "--learning-rate", 0.01, "--no-show")
    assert "+ 0.1741(x_1)" in result.stderr
