"""`accel predict` on tables, and saved table models in Python."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import accel
from accel.models import PCA, BayesianRegression, LinearRegression
from accel.tables import table as sizes

NEW = {"note": ["p", "q"], "kind": ["b", "a"], "x": [10.0, 20.0]}


@pytest.fixture(autouse=True)
def saved(cli, tmp_path, monkeypatch):
    """y = 1 + 2x, and 5 more for kind b."""
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text("x,kind,y\n0,a,1\n1,a,3\n2,b,10\n3,b,12\n?,a,0\n")
    options = "--categorical kind --na-values ? --drop-missing --save model"
    assert cli("fit", "train.csv", *options.split()).exit_code == 0


@pytest.fixture
def predict(cli):
    def run(text, *options, model="model"):
        Path("new.csv").write_text(text)
        return cli("predict", model, "new.csv", *options)

    return run


def printed(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    "text",
    [
        pd.DataFrame(NEW).to_csv(),
        "X;Kind\n10,0;b\n20,0;a\n",
        "10,b,0\n20,a,0\n10,b,0\n20,a,0\n",
    ],
)
def test_columns_are_matched(predict, text):
    np.testing.assert_allclose(printed(predict(text)).predicted_y[:2], [26, 41])


def test_a_saved_model_in_python():
    model = accel.load("model")
    pd.DataFrame(NEW).to_parquet("new.parquet")
    for table in NEW, pd.DataFrame(NEW), pl.DataFrame(NEW), [[10, "b"], [20, "a"]], "new.parquet":
        np.testing.assert_allclose(model.predict(table), [26, 41])
    with pytest.raises(ValueError, match=r"row 2, column 2 \('kind'\).*missing"):
        model.predict(pd.DataFrame(NEW | {"kind": ["a", None]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,sort\n1,a\n", "lacks the model's 'kind'"),
        ("x,kind\n1,a\n2,c\n", "line 3, column 2 ('kind'): the model was not fitted on the cat"),
        ("x,kind\n1,a\n?,b\n", "line 3, column 1 ('x'): the value is missing"),
        ("1\n2\n3\n4\n", "needs its 2 inputs"),
        ("1,2\n3,4\n5,6\n", "ambiguous"),
    ],
)
def test_a_refused_table_prints_nothing(predict, monkeypatch, text, message):
    monkeypatch.setattr(sizes, "PIECE_BYTES", 4)
    result = predict(text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_skipped_rows_keep_their_places(predict, monkeypatch):
    monkeypatch.setattr(sizes, "PIECE_BYTES", 8)
    text = "x,kind\n?,a\n1,a\n2,\n?,b\n?,b\n?,b\n3,b\n"
    expected = [np.nan, 3, *[np.nan] * 4, 12]
    np.testing.assert_allclose(printed(predict(text, "--skip-missing")).predicted_y, expected)
    found = json.loads(predict(text, "--skip-missing", "--json").stdout)["predictions"]
    np.testing.assert_allclose(np.array(found, float), expected)


def test_output_file(predict):
    assert predict("x,kind\n1,a\n", "-o", "out.csv").stdout == ""
    assert predict("x,kind\n1,c\n", "-o", "out.csv").exit_code == 2
    assert pd.read_csv("out.csv").predicted_y.tolist() == pytest.approx([3])
    assert "would overwrite" in predict("x,kind\n1,a\n", "-o", "new.csv").stderr


def test_labels_stay_text_and_naive_bayes_takes_gaps(cli, predict):
    rows = ["0,u,=1+1", "1,u,=1+1", "NA,u,=1+1", '8,v,"a,b"', '9,v,"a,b"']
    Path("train.csv").write_text("\n".join(["x,kind,label", *rows]))
    cli("fit", "train.csv", "--model", "naive-bayes", "--categorical", "kind", "--save", "model")
    found = printed(predict("x,kind\n0,u\n9,\nNA,new\n", "--probabilities"))
    assert found.predicted_label.tolist() == ["'=1+1", "a,b", "'=1+1"]
    assert found["P(a,b)"][2] == pytest.approx(0.4)
    assert json.loads(predict("x,kind\n0,u\n", "--json").stdout)["predictions"] == ["=1+1"]


def test_a_table_with_no_header_keeps_its_columns(cli, predict):
    text = "".join(f"{2 * k + 1} 7 {k} word\n" for k in range(6))
    Path("train.csv").write_text(text)
    cli("fit", "train.csv", "--target", 1, "--columns", 3, "--save", "model")
    np.testing.assert_allclose(printed(predict(text)).predicted_y, [1, 3, 5, 7, 9, 11])
    np.testing.assert_allclose(printed(predict("10,20,30\n")).predicted_y, [21, 41, 61])


def test_estimators_saved_by_the_library(predict):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"])
    y, text = X.a - X.b**2, X[["b", "a"]].to_csv()
    accel.save(model := BayesianRegression().fit(X, y), "model")
    np.testing.assert_allclose(printed(predict(text)).T, model.predict(X, return_std=True))
    accel.save(model := PCA().fit(X), "model")
    np.testing.assert_allclose(printed(predict(text)), model.transform(X))
    accel.save(model := LinearRegression().fit(X.to_numpy(), np.c_[y, -y]), "model")
    np.testing.assert_allclose(printed(predict(X.to_csv())), model.predict(X))
    assert "gives none" in predict(text, "--probabilities").stderr
    accel.save(LinearRegression(), "model")
    assert "not fitted" in predict(text).stderr


@pytest.mark.parametrize("text", ["x,z\n,\n1,2\n,\n3,4\n,\n\n", "x\n\n1\n\n3\n\n"])
def test_an_empty_row_keeps_its_place(cli, tmp_path, text):
    model, table = tmp_path / "model", tmp_path / "table.csv"
    table.write_text("x,y\n1,2\n2,4\n3,6\n")
    cli("fit", table, "--save", model)
    table.write_text(text)
    assert "line 2" in cli("predict", model, table).stderr
    result = json.loads(cli("predict", model, table, "--skip-missing", "--json").stdout)
    assert result["predictions"] == [None, pytest.approx(2), None, pytest.approx(6)]


def test_a_row_like_a_comment_under_the_header_is_not_lost(cli, tmp_path):
    (tmp_path / "table.csv").write_text("id,x,y\n#1,1,20\nB,2,4\nC,3,6\nD,4,8\n")
    result = cli("fit", tmp_path / "table.csv", "--columns", "x")
    assert (result.exit_code, "could be a value" in result.stderr) == (2, True)
