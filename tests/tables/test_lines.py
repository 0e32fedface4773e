"""Every line of a table is used, counted or refused, and every value means what was written."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.models import NaiveBayes
from accel.tables import table as sizes


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["whole", "streamed"])
def any_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(sizes, "LARGE_BYTES", 1)
        monkeypatch.setattr(sizes, "PIECE_BYTES", 100)


def written(table):
    if isinstance(table, pd.DataFrame):
        table.to_parquet("table")
    else:
        Path("table").write_text(table.replace(" / ", "\n") + "\n", "utf-8")
    return "table"


@pytest.fixture
def fit(cli):
    """The result as JSON, or the message of a refusal. The model is saved."""

    def run(table, *options):
        result = cli("fit", written(table), "--json", "--save", "model", *options)
        assert result.exit_code in (0, 2)
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return run


@pytest.fixture
def predict(cli):
    def run(table, *options):
        result = cli("predict", "model", written(table), "--json", *options)
        return result.stderr if result.exit_code else json.loads(result.stdout)["predictions"]

    return run


def sales(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(1, 50, rows)
    return pd.DataFrame({"a": a, "y": np.round(5 + 2.5 * a + rng.normal(0, 15, rows), 2)})


def slope(table):
    return pytest.approx([np.polyfit(table.a, table.y, 1)[0]])


def text(table, **options):
    return table.to_csv(index=False, **options).strip()


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("order,a / 1001,1 / #1002,2 / 1003,3", 3),
        ("a,order / #1,1 / 2,2", 2),
        ("#1,5 / 2,5 / 3,5 / 4,5", 1),
        ('a / "" / 2', 2),
        (", / 2,5 / 3,5 / 4,5", 1),
    ],
)
def test_no_row_goes_without_a_prediction(fit, predict, table, line):
    fit("a,y / 1,2 / 2,4 / 3,6")
    assert f"line {line}" in predict(table)


@pytest.mark.parametrize("cell", ["#ERROR!", "#FIELD!", "#NOME?", "#3", "#oops"])
def test_a_row_that_starts_with_a_hash_is_refused(fit, cell):
    assert "line 4" in fit(f"a,y / 1,2 / 2,4 / {cell},9 / 3,6")


def test_lines_that_are_passed_over_are_counted(cli, fit, any_size):
    table = "#by,hand / Results /  / a,y / 1,2 / # 9,9 /  / 2,4 / #end / 3,7 / ,"
    assert fit(table)["passed_over"] == {"comment": 3, "title": 1, "blank": 3}
    for command in (["fit", "table"], ["predict", "model", "table"]):
        assert "3 comment lines, 1 title line, 3 blank lines" in cli(*command).output


@pytest.mark.parametrize(("separator", "mark"), ["\t.", ";,", ",.", ";."])
def test_a_mark_that_could_group_thousands(fit, separator, mark):
    costs = ["600", "900", *(f"1{mark}{k}00" for k in (2, 5, 8))]
    table = " / ".join(f"{a}{separator}{y}" for a, y in zip("a12345", ["y", *costs], strict=True))
    assert "1.2 or 1200" in fit(table)
    assert fit(table, "--decimal", mark)["coef"][0] == pytest.approx(-209.49)


def test_three_decimals_throughout_are_decimals(fit):
    result = fit("a\ty / 1\t1.250 / 2\t2.500 / 3\t3.750")
    assert result["coef"] == pytest.approx([1.25])
    assert "1.250 is 1.25" in result["read_as"]


@pytest.mark.parametrize("order", [1, -1])
def test_marks_count_however_late_they_come(fit, order):
    def table(write):
        return " / ".join(["n;cost", *(f"{n};{write(n)}" for n in range(1, 1501)[::order])])

    assert "decimals or thousands" in fit(table(lambda n: f"{round(0.9 * n):,}".replace(",", ".")))
    late = fit(table(lambda n: f"{n},5" if n > 1200 else n))
    assert late["coef"] == pytest.approx([1], abs=1e-3)


def test_the_marks_of_the_fit_apply(fit, predict):
    fit("a;y / 1,5;3 / 2,5;5 / 4;8")
    assert "as in the table that was fitted" in predict("a / 1.250 / 900")
    assert predict("a / 1,250 / 900") == pytest.approx([2.5, 1800])
    assert predict("1,5 / 2,5 / 3,5") == pytest.approx([3, 5, 7])
    assert predict("a / 1.25 / 900") == pytest.approx([2.5, 1800])


@pytest.mark.parametrize("rows", [2, 3, 30])
def test_rows_of_the_wrong_width_are_not_turned(fit, predict, rows):
    fit("a,b,y / 1,2,3 / 2,1,4 / 3,5,9 / 4,1,2")
    assert "2 inputs" in predict(" / ".join(["1,2,3,4"] * rows))


def test_a_fit_on_variables_takes_variables(fit, predict):
    fit("1,2,3,4,5 / 2,1,5,1,0 / 3,3,8,5,5")
    assert predict("1,2,3,4 / 1,1,1,1") == pytest.approx([2, 3, 4, 5])


@pytest.mark.parametrize("name", [None, "Total", "all shops"])
@pytest.mark.parametrize("first", [False, True])
def test_a_row_of_totals_is_left_out(cli, fit, any_size, name, first):
    table = sales().assign(shop=[f"s{k}" for k in range(30)])[["shop", "a", "y"]]
    total = pd.DataFrame({"shop": [name], "a": [table.a.sum()], "y": [round(table.y.sum(), 1)]})
    both = pd.concat([total, table] if first else [table, total], ignore_index=True)
    for form in (both, text(both)):
        result = fit(form, "--columns", "a")
        assert (result["samples"], result["coef"]) == (30, slope(table))
    assert f"totals in line {2 if first else 32}" in cli("fit", "table", "--columns", "a").stdout
    assert fit(text(both), "--columns", "a", "--keep-totals")["samples"] == 31


def test_subtotals_means_and_totals_in_the_columns_in_use(fit, any_size):
    table, lines = sales(), ["a,kind,y"]
    for kind, part in zip("pq", (table[:12], table[12:]), strict=True):
        lines += [*text(part.assign(kind=kind)[["a", "kind", "y"]], header=False).split()]
        lines.append(f"{part.a.sum()},Subtotal {kind},{part.y.sum()}")
    lines += [f"{table.a.sum()},Total,{table.y.sum()}", f"{table.a.mean()},Mean,{table.y.mean()}"]
    result = fit(" / ".join(lines), "--categorical", "kind")
    assert (result["samples"], result["categories"]) == (30, {"kind": ["p", "q"]})
    assert fit("year,y / 2020,5 / 2021,7 / Total,12")["coef"] == pytest.approx([2])
    assert "--keep-totals" in fit("k,a,y / p,1,5 / q,2,7 / Total,30,90", "--columns", "a")


@pytest.mark.parametrize(
    "table",
    [
        "1,2 / 2,4 / 3,6",
        "1.25,2.5 / 2.5,5 / 3.75,7.5 / 7.5,15",
        "1,2 / 2,4 / 3,6 / 4,8 / 10,20",
        "-1,3 / 1,5 / -1,-5 / 1,-3 / 0,0",
        " / ".join(f"{2**k},{3 * 2**k}" for k in range(25)),
    ],
)
def test_chance_is_no_total(fit, table):
    assert fit("a,y / " + table)["samples"] == table.count("/") + 1


def test_a_category_may_be_called_total(fit):
    table = sales().assign(brand=["Shell", "Total", "Esso"] * 10)[["brand", "a", "y"]]
    assert fit(text(table), "--categorical", "brand")["samples"] == 30


@pytest.mark.parametrize("name", ["id", "ID", "PassengerId", "row_id", "No.", "index"])
def test_a_column_that_numbers_the_rows(cli, fit, predict, name):
    table = sales().sort_values("y", ignore_index=True)
    numbered = pd.concat([pd.Series(range(1, 31), name=name), table], axis=1)
    for form in (numbered, text(numbered[["a", "y", name]]), text(numbered)):
        result = fit(form)
        assert (result["row_names"], result["coef"]) == ([name], slope(table))
    assert f"row names: {name!r}" in cli("fit", "table").stdout
    assert len(predict(text(numbered, header=False))) == 30
    assert fit(text(numbered), "--columns", f"{name},a")["inputs"] == [name, "a"]


@pytest.mark.parametrize(("name", "step"), [("day", 1), ("t", 1), ("id", 0.3), ("index", 7)])
def test_other_rising_columns_are_inputs(fit, name, step):
    table = sales().assign(**{name: np.arange(30) * step})[[name, "a", "y"]]
    assert fit(text(table))["inputs"] == [name, "a"]


def test_a_mark_for_gaps_in_float32(fit):
    table = sales().astype("float32")
    table.loc[3, "y"] = -999.9
    assert fit(table, "--na-values=-999.9", "--drop-missing")["dropped"] == 1
    assert "-999.9" in fit(table, "--na-values=-999,9")


def test_categories_in_parquet_are_categories(fit):
    table = sales().assign(a=pd.Categorical([1, 2, 3] * 10))
    assert fit(table)["terms"] == ["a=2", "a=3"]


@pytest.mark.parametrize(
    ("spelled", "typed"),
    [
        (["True", "False"], [True, False]),
        (["01", "02"], [1, 2]),
        (["1.50", "2.50"], [1.5, 2.5]),
        (["2024-01-01", "2024-01-02"], pd.to_datetime(["2024-01-01", "2024-01-02"])),
    ],
)
@pytest.mark.parametrize("model", ["naive-bayes", "logistic"])
def test_a_category_is_known_in_any_spelling(fit, predict, spelled, typed, model):
    rows = [f"{kind},{label}" for kind, label in zip(spelled, "pq", strict=True)]
    fit(" / ".join(["kind,y", *rows * 3]), "--model", model, "--categorical", "kind")
    frame = pd.DataFrame({"kind": typed})
    assert predict(frame) == accel.load("model").predict(frame).tolist() == ["p", "q"]
    assert "it knows" in predict("kind / red / green")


def test_a_category_called_na(fit):
    table = "region,y / EU,1 / NA,2 / EU,3 / NA,5"
    assert "--no-default-na" in fit(table, "--categorical", "region")
    assert "--no-default-na" not in fit(table.replace("NA", ""), "--categorical", "region")


def test_a_first_cell_that_looks_compressed(fit):
    assert fit("term,a,y / x^2,1,2 / x,2,4 / c,3,6", "--columns", "a")["samples"] == 3


def test_a_saved_naive_bayes_with_text(predict):
    X = pd.DataFrame({"size": [1.0, 2, 1, 2], "colour": ["red", "red", "NA", "NA"]})
    accel.save(NaiveBayes(discrete=["colour"]).fit(X, ["a", "a", "b", "b"]), "model")
    assert predict("colour,size / NA,1 / red,1") == ["b", "a"]


def test_python_callers_hear_of_no_flags(fit):
    fit("a,y / 1,2 / 2,4 / 3,6")
    for table in ({"a": [1, None]}, {"a": ["?"]}, {"a": [np.inf]}, written("1,2 / 3,4")):
        with pytest.raises(ValueError) as refusal:
            accel.load("model").predict(table)
        assert "--" not in str(refusal.value)


def test_logistic_is_maximum_likelihood(fit):
    dose, y = np.arange(1, 7) / 1000, [0, 0, 1, 0, 1, 1]
    result = fit(text(pd.DataFrame({"dose": dose, "y": y})), "--model", "logistic")
    expected = sm.Logit(y, sm.add_constant(dose)).fit(disp=0).params[1]
    assert (result["coef"], result["penalty"]) == ([[pytest.approx(expected)]], None)


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 1, 1, 1]])
def test_separable_classes_get_a_named_penalty_free_of_units(cli, fit, predict, y):
    found = []
    for unit in (1, 1e-4):
        table = text(pd.DataFrame({"dose": np.array([0, 0, 0, 1, 1, 1, 1]) * unit + 7, "y": y}))
        result = fit(table, "--model", "logistic")
        assert result["converged"] and "'dose'" in result["penalty"]
        shown = cli("predict", "model", "table", "--probabilities").stdout
        found.append([result["coef"][0][0] * unit, *pd.read_csv(io.StringIO(shown))["P(1)"]])
    np.testing.assert_allclose(*found, rtol=1e-6)
    assert "penalty: weak L2" in cli("fit", "table", "--model", "logistic").stdout


@settings(max_examples=150)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([8, 40, 1200]),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (",", ""), (".", ","), (",", ".")]),
    decimals=st.sampled_from([0, 1, 3]),
    extras=st.sets(st.sampled_from(["title", "comment", "blank", "id", "total", "quotes", "sort"])),
)
def test_any_ordinary_form_gives_the_clean_fit_or_a_refusal(
    fit, seed, rows, separator, marks, decimals, extras
):
    rng = np.random.default_rng(seed)
    a = rng.integers(1, 1500, rows)
    clean = pd.DataFrame({"a": a, "y": np.round(0.9 * a + rng.normal(0, 50, rows), decimals)})
    clean = clean.sort_values("y") if "sort" in extras else clean

    def cell(value, decimals):
        spelled = f"{value:,.{decimals}f}".translate({ord("."): marks[0], ord(","): marks[1]})
        return f'"{spelled}"' if separator in spelled or "quotes" in extras else spelled

    cells = [[str(k + 1), cell(a, 0), cell(y, decimals)] for k, (a, y) in enumerate(clean.values)]
    if "total" in extras:
        cells.append(["Total", cell(clean.a.sum(), 0), cell(clean.y.sum(), decimals)])
    lines = [separator.join(row["id" not in extras :]) for row in [["id", "a", "y"], *cells]]
    for extra, line in (("comment", "# checked, twice"), ("blank", "")):
        if extra in extras:
            lines.insert(rng.integers(1, len(lines)), line)
    lines = ["Sales by shop", *lines] if "title" in extras else lines
    result = fit("\n".join(lines))
    if isinstance(result, str):
        assert marks[1], result  # only thousands marks are a reason to refuse
    else:
        assert (result["samples"], result["coef"]) == (rows, slope(clean))
        assert 1 + rows + sum(result["passed_over"].values()) == len(lines)
