"""`accel fit`."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from PIL import Image
from sklearn.linear_model import LogisticRegression

import accel
from accel.models import BayesianRegression
from accel.tables import table as sizes

CASES = [
    ("-15,-12,-11,-5,-1,0,3\n8,9,7,5,0,1,-2", 1, "y = 0.4634 - 0.6038(x_1)"),
    (
        "-10,-10,-9,-8,-7,-6,-5,-4,-4,-3,-2,-1,0,0,1,2,3,4,5\n"
        "26,28,22,22,14,15,11,12,10,9,6,3,-1,1,0,-5,-4,-10,-10",
        1,
        "y = 0.9542 - 2.4235(x_1)",
    ),
    (
        "-6,0,1,2,4,5,7,11,8,12,9\n6,5,3,4,2,-1,-4,-4,-7,-6,-10\n12,4,7,3,-2,-4,-6,-5,-4,-6,-10",
        1,
        "y = 3.0034 - 0.7261(x_1) + 0.4626(x_2)",
    ),
    ("0,1,2,3,4,5,6,7,8,9\n8,10,6,4,6,5,7,9,12,13", 2, "y = 9.3091 - 2.1621(x_1) + 0.2955(x_1)²"),
]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z, kind = rng.uniform(0, 9, 120), rng.normal(size=120), rng.integers(3, size=120)
    y = 1 + 2 * x - z + 3 * kind + 0.2 * x**2 + rng.normal(size=120)
    size = np.where(x + 2 * rng.normal(size=120) > 4, "big", "small")
    return pd.DataFrame({"x": x, "z": z, "kind": np.array([*"abc"])[kind], "size": size, "y": y})


@pytest.fixture
def table(tmp_path, frame):
    frame.to_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def assert_matches(result, oracle, order=None):
    """`order` lists statsmodels' terms in our order."""
    terms = ["Intercept", *order] if order else oracle.params.index
    np.testing.assert_allclose([result["intercept"], *result["coef"]], oracle.params[terms], 1e-7)
    errors = [result["intercept_stderr"], *result["coef_stderr"]]
    np.testing.assert_allclose(errors, oracle.bse[terms], 1e-7)
    assert result["r2"] == pytest.approx(oracle.rsquared)
    assert result["samples"] == oracle.nobs


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("solver", ["normal", "gradient"])
@pytest.mark.parametrize(("text", "degree", "equation"), CASES)
def test_known_answers(cli, tmp_path, text, degree, equation, solver, mark):
    (tmp_path / "t.csv").write_text(mark + text, "utf-8")
    result = cli("fit", tmp_path / "t.csv", "--solver", solver, "--degree", degree)
    assert equation in result.stdout.splitlines()
    assert "one variable per line" in result.stdout
    assert f"target:  line {len(text.splitlines())}" in result.stdout


def test_on_every_backend(xp, fit, table, frame):
    name, device = xp.selection
    result = fit(table, "--columns", "x,z", "--backend", name, "--device", device or "")
    assert_matches(result, smf.ols("y ~ x + z", frame).fit())


def test_wine_as_published(fit, reference_data):
    path = reference_data / "tables/winequality-red.csv"
    frame = pd.read_csv(path, sep=";").rename(columns=lambda name: name.replace(" ", "_"))
    assert_matches(fit(path), smf.ols("quality ~ " + "+".join(frame.columns[:-1]), frame).fit())


def test_mpg_as_published(fit, reference_data):
    path = reference_data / "tables/auto-mpg.data"
    frame = pd.read_csv(path, sep=r"\s+", names=[*"yabcdefgh"], na_values="?")
    result = fit(path, "--target", 1, "--columns", "2-7", "--na-values", "?", "--drop-missing")
    assert_matches(result, smf.ols("y ~ a + b + c + d + e + f", frame).fit())
    assert result["dropped"] == 6


def test_penguins_as_published(fit, reference_data):
    path = reference_data / "tables/penguins.csv"
    options = "--target body_mass_g --columns species,sex,flipper_length_mm --drop-missing"
    result = fit(path, *options.split(), "--categorical", "species,sex")
    oracle = smf.ols("body_mass_g ~ species + sex + flipper_length_mm", pd.read_csv(path)).fit()
    assert_matches(result, oracle)


def test_indicators_are_not_squared(fit, table, frame):
    result = fit(table, "--columns", "x", "--categorical", "kind", "--degree", 2, "--interactions")
    assert result["terms"] == ["x", "x²", "kind=b", "kind=c", "x·kind=b", "x·kind=c"]
    order = ["x", "I(x ** 2)", "kind[T.b]", "kind[T.c]", "x:kind[T.b]", "x:kind[T.c]"]
    assert_matches(result, smf.ols("y ~ x * kind + I(x ** 2)", frame).fit(), order)


def test_collinear_columns_are_explained(cli, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n1,3,2\n2,4,4\n3,5,6\n4,6,8\n")
    result = cli("fit", tmp_path / "t.csv")
    assert "y = -2 + 1(a) + 1(b)" in result.stdout
    assert "determine only 1 of the 2 terms" in result.stderr


def test_textbook_descent_takes_the_steps_of_a_course(fit, table, frame):
    X, weights = np.column_stack([np.ones(120), frame.x]), np.zeros(2)
    for _ in range(5):
        weights -= 0.01 * X.T @ (X @ weights - frame.y) / 120
    options = "--columns x --solver gradient --textbook --learning-rate 0.01 --max-iter 5"
    result = fit(table, *options.split())
    np.testing.assert_allclose([result["intercept"], *result["coef"]], weights)
    assert result["converged"] is False


def test_logistic(fit, table, frame):
    result = fit(table, "--model", "logistic", "--target", "size", "--columns", "x,z", "--C", 2)
    oracle = LogisticRegression(C=2, tol=1e-10).fit(frame[["x", "z"]], frame["size"])
    assert result["classes"] == ["big", "small"]
    np.testing.assert_allclose(result["coef"], oracle.coef_, atol=1e-3)
    assert result["accuracy"] == oracle.score(frame[["x", "z"]], frame["size"])


def test_bayesian(fit, table, frame):
    result = fit(table, "--model", "bayesian", "--columns", "x", "--degree", "auto")
    model = BayesianRegression(degree="auto").fit(frame[["x"]], frame.y)
    assert len(result["terms"]) == result["degree"] == model.degree_
    np.testing.assert_allclose(result["coef"], model.coef_)


def test_sinusoidal(fit, tmp_path):
    t = np.arange(80.0)
    np.savetxt(tmp_path / "t.txt", np.column_stack([t, 5 + 2 * np.sin(2 * np.pi * t / 11 + 1)]))
    result = fit(tmp_path / "t.txt", "--model", "sinusoidal")
    np.testing.assert_allclose([*result["periods"], *result["amplitudes"]], [11, 2])
    assert result["r2"] == pytest.approx(1)


def test_mlp_follows_the_kind_of_target(fit, table):
    options = ["--model", "mlp", "--hidden", "8,4", "--max-iter", 150, "--learning-rate", 0.03]
    assert fit(table, *options, "--columns", "x,z", "--categorical", "kind")["r2"] > 0.9
    assert fit(table, *options, "--columns", "x", "--target", "size")["accuracy"] > 0.75


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--model logistic --target size", "log-odds of small"),
        ("--model logistic --target kind", "c against a: x"),
        ("--model naive-bayes --target size --bins 3", "correct, in 2 classes"),
        ("--model bayesian", "log evidence"),
        ("--model sinusoidal --periods 4,9 --trend-degree 1", "amplitude"),
        ("--model mlp --max-iter 2", "R²"),
        ("--solver gradient --batch-size 40 --max-iter 3", "R²"),
        ("--alpha 1 --no-intercept", "R²"),
    ],
)
def test_every_model_reports_in_words(cli, table, options, expected):
    assert expected in cli("fit", table, "--columns", "x", *options.split()).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model bayesian --solver gradient", "--solver does not apply to the bayesian"),
        ("--model naive-bayes --alpha 0", "--alpha does not apply"),
        ("--learning-rate 0.1", "only to the gradient solver"),
        ("--animate a.gif", "needs --solver gradient"),
        ("--solver gradient --animate a.mp4", ".gif"),
        ("--model logistic", "holds fractions"),
        ("--model sinusoidal --columns z", "one numeric input"),
        ("--model mlp --scheduler nowhere", "--scheduler fits"),
        ("--target sise", "Did you mean 'size'"),
        ("--target size", "--model logistic"),
        ("--columns z --categorical kind,size --interactions --degree 65", "limit"),
        ("--solver gradient --textbook --learning-rate 5", "diverg"),
        ("--save table.csv", "would overwrite the input"),
        ("--save a.png --plot a.png", "would overwrite"),
        ("--plot absent/a.png", "cannot be written"),
        ("--plot a.txt", "format"),
    ],
)
def test_refusals(cli, table, monkeypatch, options, message):
    monkeypatch.chdir(table.parent)
    before = table.read_bytes()
    result = cli("fit", table, "--columns", "x", *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert os.listdir() == ["table.csv"] and table.read_bytes() == before


def test_a_refused_table_keeps_earlier_files(cli, table, tmp_path):
    (tmp_path / "model").write_text("earlier")
    assert cli("fit", table, "--save", tmp_path / "model").exit_code == 2
    assert (tmp_path / "model").read_text() == "earlier"
    assert len(os.listdir(tmp_path)) == 2


def test_plot_and_animation(cli, table, tmp_path):
    files = ["--plot", tmp_path / "fit.png", "--animate", tmp_path / "descent.gif"]
    options = "--columns x --solver gradient --learning-rate 0.5 --max-iter 3"
    result = cli("fit", table, *options.split(), *files)
    assert result.stderr.count("y = ") == 4
    with Image.open(tmp_path / "fit.png") as still, Image.open(tmp_path / "descent.gif") as film:
        assert (still.format, film.n_frames) == ("PNG", 4)


def test_a_pipe_is_read_and_nothing_heavy_is_imported():
    code = (
        "import sys; from accel.cli import main;"
        "main(['fit', '/dev/stdin'], standalone_mode=False);"
        "print({'matplotlib', 'numba', 'jax', 'dask', 'pandas', 'scipy'} & set(sys.modules))"
    )
    if not os.path.exists("/dev/stdin"):
        pytest.skip("no /dev/stdin")
    done = subprocess.run(
        [sys.executable, "-c", code], input=CASES[0][0], capture_output=True, encoding="utf-8"
    )
    assert CASES[0][2] in done.stdout
    assert done.stdout.endswith("set()\n")


STREAMED = [
    "--categorical kind --columns x,z --degree 2",
    "--columns x,z --degree 3 --solver gradient --trace",
    "--model bayesian --columns x --degree 2",
    "--model naive-bayes --target size --categorical kind",
    "--model logistic --target size --columns x",
    "--model naive-bayes --target size --columns x --bins 4",
]


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key in ours.keys() - {"n_iter"}:
        numeric = np.asarray(ours[key]).dtype.kind == "f"
        if key == "coefficients":
            assert_same(ours[key], theirs[key])
        elif numeric:
            np.testing.assert_allclose(ours[key], theirs[key], 1e-7, err_msg=key)
        else:
            assert ours[key] == theirs[key]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("options", STREAMED)
def test_streaming_changes_nothing(fit, tmp_path, frame, monkeypatch, options, kind):
    frame = frame.sort_values(["kind", "size"])  # categories first appear in late pieces
    frame.iloc[:30, 0] = np.nan
    getattr(frame, f"to_{kind}")(tmp_path / "table")
    arguments = [tmp_path / "table", *options.split(), "--drop-missing"]
    whole = fit(*arguments)
    monkeypatch.setattr(sizes, "LARGE_BYTES", 1)
    monkeypatch.setattr(sizes, "PIECE_BYTES", 1000 if kind == "csv" else 150)
    assert_same(fit(*arguments), whole)
    assert (whole["samples"], whole["dropped"]) == (90, 30)


def test_a_streamed_fit_is_drawn_and_saved(fit, table, tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "LARGE_BYTES", 1)
    result = fit(table, "--columns", "x", "--plot", tmp_path / "a.svg", "--save", tmp_path / "m")
    assert "<svg" in (tmp_path / "a.svg").read_text("utf-8")
    assert accel.load(tmp_path / "m").predict([[0]]) == pytest.approx(result["intercept"])


def test_on_a_cluster(fit, table, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(sizes, "PIECE_BYTES", 3000)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster:
        for options in STREAMED[0], STREAMED[3]:
            remote = fit(table, *options.split(), "--scheduler", cluster.scheduler_address)
            assert_same(remote, fit(table, *options.split()))
        assert cluster.scheduler.n_tasks > 0
