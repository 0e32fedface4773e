"""`accel run`, and the examples."""

import json
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/config.json"))
CONFIG = """\ufeff{
    "regression_method": "gradient",
    "regression_type": "quadratic",
    "input_file_path": "data/a,}.txt",
    "parameter_precision": 2,
}"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    for folder in "data", "src":
        (tmp_path / folder).mkdir()
    (tmp_path / "data/a,}.txt").write_text("0,1,2,3,4,5,6,7,8,9\n8,10,6,4,6,5,7,9,12,13\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_there_are_examples():
    assert len(EXAMPLES) == 8


@pytest.mark.parametrize("config", EXAMPLES, ids=lambda path: path.parent.name)
def test_examples(cli, config):
    *inputs, y = np.loadtxt(config.parent / "data.csv", delimiter=",")
    powers = (1, 2) if "quadratic" in config.parent.name else (1,)
    design = np.column_stack([y**0, *(x**power for x in inputs for power in powers)])
    result = json.loads(cli("run", config, "--json").stdout)
    expected = np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose([result["intercept"], *result["coef"]], expected, 1e-6)


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_configuration_as_its_users_write_it(cli, project, monkeypatch, folder):
    monkeypatch.chdir(folder)
    Path("config.json").write_text(CONFIG, "utf-8")
    result = cli("run", "--no-show")
    assert "y = 9.31 - 2.16(x_1) + 0.3(x_1)²" in result.stdout
    assert len({line.partition("y = ")[2] for line in result.stderr.splitlines()}) >= 30
    assert "y = 9.3091 - 2.1621" in cli("run", "--no-show", "--precision", 4).stdout


def test_lines_are_variables_even_in_a_square_table(cli, project):
    Path("config.json").write_text(CONFIG.replace("quadratic", "linear"), "utf-8")
    Path("data/a,}.txt").write_text("1,2\n5,8\n")
    assert json.loads(cli("run", "--json").stdout)["coef"] == pytest.approx([3])


def test_sinusoidal(cli, project):
    Path("config.json").write_text(CONFIG.replace("quadratic", "sinusoidal"), "utf-8")
    np.savetxt("data/a,}.txt", [np.arange(40), np.cos(np.arange(40) / 2)], delimiter=",")
    assert json.loads(cli("run", "--json").stdout)["periods"] == pytest.approx([4 * np.pi])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("quadratic", "cubic", 'regression_type is "cubic"; need "linear" or'),
        ("regression_method", "method", "regression_method is missing"),
        ("data/", "date/", "there is no file"),
        (": 2", ": -1", "parameter_precision is -1"),
        ('"gradient",', '"gradient"', "line 3, column 5"),
    ],
)
def test_faults_are_named(cli, project, old, new, message):
    Path("config.json").write_text(CONFIG.replace(old, new), "utf-8")
    result = cli("run", "--no-show")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_configuration_is_never_overwritten(cli, project):
    Path("config.json").write_text(CONFIG, "utf-8")
    assert cli("run", "--no-show", "--save", "config.json").exit_code == 2
    assert Path("config.json").read_text("utf-8") == CONFIG
