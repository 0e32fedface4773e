"""`accel fit` on files and cells as people save them, against pandas and statsmodels."""

import gzip
import io
import json
import re
import shlex
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import accel
from accel.tables import table as sizes
from accel.tables.files import open_table, source, workbook
from accel.tables.roles import Roles
from accel.tables.samples import Samples

RNG = np.random.default_rng(0)
WHEN = pd.Series(pd.date_range("2019-12-01", periods=40, freq="D"))
FRAME = pd.DataFrame({"día": WHEN, "größe": np.linspace(900, 2e6, 40).round(2)})
FRAME["größe"] = FRAME["größe"].to_numpy()[np.r_[0, 1 + RNG.permutation(39)]]
FRAME["y"] = (np.arange(40) + FRAME["größe"] / 1e5 + RNG.normal(size=40)).round(3)


def days(times):
    return (times - pd.Timestamp("1970-01-01", tz=times.dt.tz)) / pd.Timedelta(days=1)


def assert_statsmodels(result, X, y):
    X = X.apply(lambda column: days(column) if column.dtype.kind == "M" else column)
    theirs = sm.OLS(y, sm.add_constant(X.astype(float))).fit(method="qr")
    ours = result["coefficients"]
    assert_allclose(ours["coef"], theirs.params, 1e-6)
    assert_allclose(ours["stderr"], theirs.bse, 1e-6)
    assert_allclose(ours["p_value"], theirs.pvalues, 1e-4, 1e-200)
    assert result["samples"] == theirs.nobs


def assert_clean(result):
    assert_statsmodels(result, FRAME[["día", "größe"]], FRAME["y"])


def read(path):
    table = open_table(path)
    return Samples(table, Roles.choose(table, None, [], []), sizes.GAPS).whole()[0][:, 0]


def cures(message, option):
    return [shlex.split(x) for x in re.findall(rf"{option} (?:'[^']*'|\w+)", message)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_encodings_and_gzip(fit, path, encoding, compression):
    FRAME.to_csv(path, index=False, encoding=encoding, compression=compression)
    result = fit(path)
    assert result["inputs"] == ["día", "größe"]
    assert_clean(result)


def test_the_first_accent_may_come_late(fit, path, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK", 64)
    path.write_bytes(("x,k,y\n" + "1,a,2\n2,a,5\n" * 30 + "3,é,1\n").encode("cp1252"))
    assert fit(path, "--categorical", "k")["categories"] == {"k": ["a", "é"]}


def test_another_encoding_is_named(fit, refusal, path):
    path.write_bytes("ťah,y\n1,2\n2,5\n3,5\n".encode("cp1250"))
    (cure,) = cures(refusal("fit", path), "--encoding")
    assert fit(path, *cure)["inputs"] == ["ťah"]
    assert "no text encoding" in refusal("fit", path, "--encoding", "klingon")


def test_workbooks(fit, refusal, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        FRAME.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        FRAME.assign(y=FRAME.y * 1e-13 / 3).to_excel(book, sheet_name="tiny")
        FRAME.assign(y=FRAME.y.mask(FRAME.index == 5)).to_excel(book, sheet_name="gap", startrow=3)
    assert_clean(result := fit(path))
    assert "sheet 'data'" in result["read_as"]
    for sheet in ("tiny", 3):
        assert_statsmodels(fit(path, "--sheet", sheet), FRAME.iloc[:, :2], FRAME.y * 1e-13 / 3)
    assert "line 10," in refusal("fit", path, "--sheet", "gap")
    assert "'data', 'tiny'" in refusal("fit", path, "--sheet", "other")


def test_what_unpacks_past_the_limit_is_refused(refusal, path, monkeypatch):
    monkeypatch.setattr(source, "MAX_UNPACKED", 1 << 20)
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1 << 20)
    path.write_bytes(gzip.compress(b"1,2\n" * 2_000_000))
    assert "unpacks to over" in refusal("fit", path)
    path.write_bytes(gzip.compress(b"1,2\n" * 2000)[:-9])
    assert "damaged gzip" in refusal("fit", path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * (2 << 20))
    assert "unpacks to over" in refusal("fit", path)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save(path)
    assert "stray cell" in refusal("fit", path)


PATTERNS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"]
PATTERNS += ["%b %d, %Y", "%d %B %Y"]
CLOCKS = {"": "D", " %H:%M": "min", "T%H:%M:%S.%f": "ms", " %I:%M:%S %p": "s", " %H:%M:%S%z": "s"}


@given(st.sampled_from(PATTERNS), st.sampled_from(list(CLOCKS)), st.integers(0, 1000))
def test_dates_in_any_spelling_count_in_days(tmp_path_factory, pattern, clock, seed):
    seconds = np.random.default_rng(seed).uniform(0, 2e9, 40)
    times = pd.Series(pd.to_datetime(seconds, unit="s")).dt.floor(CLOCKS[clock])
    if "%z" in clock:
        times = times.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns")
    path = tmp_path_factory.mktemp("dates") / "table.csv"
    pd.DataFrame({"t": times.dt.strftime(pattern + clock), "y": seconds}).to_csv(path, index=False)
    assert_allclose(read(path), days(times.dt.tz_convert("UTC") if "%z" in clock else times), 1e-13)


def test_the_whole_column_decides_the_order(fit, refusal, path, monkeypatch):
    monkeypatch.setattr(sizes, "PIECE_BYTES", 1000)
    path.write_text("t,y\n" + "01/02/2020,1\n03/02/2020,2\n" * 600)
    day_first, month_first = cures(refusal("fit", path), "--date-format")
    assert fit(path, *day_first)["coef"] == pytest.approx([1 / 2])
    assert fit(path, *month_first)["coef"] == pytest.approx([1 / 60])
    path.write_text(path.read_text() + "13/02/2020,7\n")
    assert fit(path)["coef"] == pytest.approx([1 / 2])
    path.write_text(path.read_text() + "02/13/2020,7\n")
    assert "Write them as" in refusal("fit", path)


def test_any_other_spelling_takes_a_pattern(fit, refusal, path):
    FRAME.to_csv(path, index=False, date_format="%Y_%m_%d")
    assert "--date-format" in refusal("fit", path)
    assert_clean(fit(path, "--date-format", "%Y_%m_%d"))
    FRAME.to_csv(path, index=False, date_format="%Y%m%d")
    assert_clean(fit(path, "--date-format", "%Y%m%d"))


def test_dates_in_parquet_and_as_an_index(fit, refusal, path):
    FRAME.to_parquet(path)
    assert_clean(fit(path))
    assert "take it out of --categorical" in refusal("fit", path, "--categorical", "día")
    series = FRAME.set_index("día").rename_axis(None)
    for save in ("to_csv", "to_parquet"):
        getattr(series[["y"]], save)(path)
        assert_statsmodels(fit(path), FRAME[["día"]], FRAME.y)
        getattr(series, save)(path)
        assert fit(path)["inputs"] == ["größe"]


@pytest.mark.parametrize("unit", ["{}", "${}", "{} €", "{}%", "R$ {}"])
@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'.", "\u202f,"])
def test_thousands_and_units(fit, path, marks, unit):
    table = str.maketrans(",.", marks)
    cells = [unit.format(f"{x:,.2f}".translate(table)) for x in FRAME["größe"]]
    separator = ";" if marks[1] == "," else ","
    FRAME.assign(größe=cells).to_csv(path, index=False, sep=separator, decimal=marks[1])
    result = fit(path)
    assert_clean(result)
    assert "marks thousands" in result["formats"]["größe"]


@pytest.mark.parametrize("cell", ["63.696,17", "1.299,50", "12.345.678", "1 234,56", "1.200.020"])
def test_a_number_in_groups_is_no_date(path, cell):
    path.write_text(f"x;y\n{cell};1\n{cell};2\n")
    assert read(path)[0] == float(re.sub("[. ]", "", cell).replace(",", "."))


@pytest.mark.parametrize("other", ["1", "1.5"])
def test_thousands_that_the_column_leaves_open(fit, refusal, path, other):
    path.write_text(f'x,y\n900,{other}\n"1,200",2\n"2,500",4\n')
    (cure,) = cures(refusal("fit", path), "--thousands")
    X = pd.DataFrame({"x": [900, 1200, 2500]})
    assert_statsmodels(fit(path, *cure), X, [float(other), 2, 4])
    path.write_text(path.read_text() + '"7,380,500",3\n')
    assert read(path).tolist() == [900, 1200, 2500, 7380500]
    path.write_text(path.read_text() + '"1,5",3\n')
    assert "line 6" in refusal("fit", path, *cure)


@pytest.mark.parametrize("cells", [("$1", "€2"), ("5%", "0.2"), ("3", "$4")])
def test_mixed_units_are_refused(refusal, path, cells):
    path.write_text("x,y\n{},1\n{},2\n".format(*cells))
    assert re.search("line 3.*Use one unit", refusal("fit", path))


def test_a_row_of_units_a_flag_and_hashes(fit, refusal, cli, path):
    header, *rows = FRAME.to_csv(index=False).splitlines()
    path.write_text("\n".join([header, "d,m²,kg", *rows]))
    assert_clean(result := fit(path))
    assert result["passed_over"] == {"units": 1}
    path.write_text("\n".join([header, "2019-01-01,missing,?", *rows]))
    assert "line 2" in refusal("fit", path)
    path.write_text(
        "\n".join([f"{header},n", *(f"{x},7{',*' * (k > 35)}" for k, x in enumerate(rows))])
    )
    assert "leave out column 4 with --target and --columns" in refusal("fit", path)
    assert_clean(fit(path, "--target", "y", "--columns", "1-2"))
    assert "of 4 rows" in cli("fit", path, "--target", "y", "--columns", "1-2").stdout
    path.write_text(
        "\n".join([f"order,{header}", *(f"#{k},{x}" for k, x in enumerate(rows)), "# end"])
    )
    assert_clean(result := fit(path))
    assert (result["row_names"], result["passed_over"]) == (["order"], {"comment": 1})


def test_a_saved_model_reads_new_tables_alike(fit, cli, refusal, path, tmp_path):
    priced = FRAME.assign(größe=[f"${x:,.2f}" for x in FRAME["größe"]])
    priced.to_csv(path, index=False, date_format="%d/%m/%Y")
    result = fit(path, "--save", model := tmp_path / "model")
    when = pd.Series(pd.to_datetime(["2020-02-01"]))
    expected = result["intercept"] + np.dot(result["coef"], [days(when)[0], 1200])
    for row in ('01/02/2020,"$1,200"', "2020-02-01,1200"):
        path.write_text(f"día,größe\n{row}\n")
        found = pd.read_csv(io.StringIO(cli("predict", model, path).stdout))
        assert found.to_numpy().tolist() == [["2020-02-01", pytest.approx(expected)]]
    assert json.loads(cli("predict", model, path, "--json").stdout)["dates"] == {
        "día": ["2020-02-01"]
    }
    new = pd.DataFrame({"día": when, "größe": [1200]})
    assert accel.load(model).predict(new) == pytest.approx([expected])
    for row, cause in (("18293,1200", "fitted on dates"), ("2020-02-01,€5", r"fitted on $")):
        path.write_text(f"día,größe\n{row}\n")
        assert cause in refusal("predict", model, path)


def test_a_date_as_the_target_is_predicted_as_one(fit, cli, path, tmp_path):
    path.write_text("n,done\n1,2020-01-01\n2,2020-01-03\n4,2020-01-07\n")
    fit(path, "--save", tmp_path / "model")
    path.write_text("n\n10\n")
    assert cli("predict", tmp_path / "model", path).stdout == "predicted_done\n2020-01-19\n"


def test_public_tables(fit, reference_data):
    folder = reference_data / "tables"
    frame = pd.read_excel(path := folder / "Folds5x2_pp.xlsx", engine="openpyxl")
    assert_statsmodels(fit(path), frame.iloc[:, :-1], frame.iloc[:, -1])
    frame = pd.read_csv(path := folder / "scope_0.csv", skiprows=[1])
    assert_statsmodels(fit(path), frame.iloc[:, :-1], frame.iloc[:, -1])
    frame = pd.read_csv(path := folder / "daily-minimum-temperatures-in-me.csv", parse_dates=[0])
    assert_statsmodels(fit(path), frame.iloc[:, :-1], frame.iloc[:, -1])
    path = folder / "SeoulBikeData.csv"
    frame = pd.read_csv(path, encoding="cp1252", parse_dates=[0], dayfirst=True)
    X = pd.get_dummies(frame.iloc[:, :-1], drop_first=True)
    assert_statsmodels(fit(path, "--categorical", "11-13"), X, frame.iloc[:, -1])


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%y-%b-%d", "%Y-%d-%m", "%Y-%j", "%G-W%V-%u"])
def test_a_pattern_that_is_given_is_followed(fit, path, pattern):
    FRAME.to_csv(path, index=False, date_format=pattern)
    assert_clean(fit(path, "--date-format", pattern))


@pytest.mark.parametrize(
    ("cells", "pattern", "step"),
    [("01:30 02:30 03:30", "%M:%S", 1 / 1440), ("2021-W01 2021-W02 2021-W03", "%G-W%V", 7)],
)
def test_patterns_that_make_no_whole_date(fit, path, cells, pattern, step):
    path.write_text("t,y\n{},1\n{},2\n{},3\n".format(*cells.split()))
    assert fit(path, "--date-format", pattern)["coef"] == pytest.approx([1 / step])


def test_a_short_year_that_may_come_first(fit, refusal, path):
    FRAME.to_csv(path, index=False, date_format="%d/%m/%y")
    assert_clean(fit(path))
    FRAME.to_csv(path, index=False, date_format="%y/%m/%d")
    assert_clean(fit(path, *cures(refusal("fit", path), "--date-format")[-1]))


def test_a_pattern_of_digits_is_for_the_column_that_is_named(fit, refusal, path):
    path.write_text("year,x,y\n2001,1500,1\n2002,1700,2\n2003,1200,3\n2004,1900,5\n")
    (cure,) = cures(refusal("fit", path, "--date-format", "%Y"), "--date-format")
    assert list(fit(path, *cure)["formats"]) == ["year"]


@pytest.mark.parametrize(
    ("fitted", "new", "cause"),
    [
        ("x;y\n1.200,5;2\n2.400,0;4\n900,0;1,5", "x,y\n1.125,0.5", "--decimal '.'"),
        ("x,y\nm,kg\n1,1\n2,2\n3,4", "x,y\ncm,kg\n100,1", "fitted on 'm'"),
        ("x,y\n0.1,1\n0.2,2\n0.3,4", "x\n10%", "percent signs"),
        ("x,y\n13/01/2021,1\n14/01/2021,2", "x\n03/04/2021\n01/13/2021", "--date-format"),
    ],
)
def test_a_new_table_with_other_habits_is_refused(fit, refusal, path, tmp_path, fitted, new, cause):
    path.write_text(fitted)
    fit(path, "--save", tmp_path / "model")
    path.write_text(new)
    assert cause in refusal("predict", tmp_path / "model", path)


@pytest.mark.parametrize("cell", ["2021-02-01 00:00:00", "1 Feb 2021", '"Feb 1, 2021"'])
def test_a_single_column_of_dates(fit, cli, path, tmp_path, cell):
    FRAME.to_csv(path, index=False)
    fit(path, "--columns", "día", "--save", tmp_path / "model")
    path.write_text(f"día\n{cell}\n{cell}\n")
    assert cli("predict", tmp_path / "model", path).stdout.count("\n2021-02-01,") == 2


@pytest.mark.parametrize(("row", "cause"), [("<5,n.d.", "line 2"), ("($3.00),1", "minus sign")])
def test_a_faulty_first_row_is_no_row_of_units(refusal, path, row, cause):
    path.write_text(f"x,y\n{row}\n1,2\n2,4\n3,7\n")
    assert cause in refusal("fit", path)


def test_future_dates_as_a_bare_index(fit, cli, path, tmp_path):
    FRAME.set_index("día").rename_axis(None)[["y"]].to_csv(path)
    fit(path, "--save", tmp_path / "model")
    pd.DataFrame(index=pd.date_range("2022", periods=2)).to_csv(path)
    rows = cli("predict", tmp_path / "model", path).stdout.splitlines()
    assert [row.split(",")[0] for row in rows] == ["date", "2022-01-01", "2022-01-02"]


def test_a_sheet_with_marked_text_beside_true_numbers(fit, tmp_path):
    frame = pd.DataFrame({"x": ["900", "1.200", "2.500"], "y": [1.125, 2.5, 4]})
    frame.to_excel(tmp_path / "book.xlsx", index=False, engine="openpyxl")
    result = fit(tmp_path / "book.xlsx", "--thousands", ".")
    assert_statsmodels(result, pd.DataFrame({"x": [900, 1200, 2500]}), frame.y)


@pytest.mark.parametrize(
    ("fitted", "new", "cure", "expected"),
    [
        ("x;y\n1.200,5;1.200,5\n900,0;900", "x,y\n1.125,0.5", "--decimal .", 1.125),
        ("x,y\n13/01/2021,13\n14/01/2021,14", "x\n01/20/2021", "--date-format %m/%d/%Y", 20),
        ("x,y\n2021-01-13,13\n2021-01-14,14", "x\n20210120", "--date-format %Y%m%d", 20),
        ("x,y\n900.5,900.5\n1.5,1.5", 'x,z\n"1,200",0.5', "--thousands ,", 1200),
    ],
)
def test_the_cure_for_a_new_table_works(fit, cli, refusal, path, fitted, new, cure, expected):
    path.write_text(fitted)
    fit(path, "--save", model := path.with_name("model"))
    path.write_text(new)
    assert cure.split()[0] in refusal("predict", model, path)
    found = json.loads(cli("predict", model, path, "--json", *cure.split()).stdout)
    assert found["predictions"] == pytest.approx([expected])


def test_a_mark_for_a_missing_date(fit, refusal, path):
    path.write_text(FRAME.to_csv(index=False) + "unknown,1000,3\n")
    (cure,) = cures(refusal("fit", path), "--na-values")
    assert_clean(fit(path, *cure, "--drop-missing"))


def test_months_that_look_like_numbers(path):
    path.write_text("t,y\n11.2020,1\n12.2020,2\n01.2021,3\n")
    assert (
        read(path).tolist()
        == days(pd.Series(pd.date_range("2020-11", periods=3, freq="MS"))).tolist()
    )
    path.write_text("t,y\n11.2020,1\n12.2020,2\n10.2021,3\n")
    assert read(path).tolist() == [11.202, 12.202, 10.2021]
