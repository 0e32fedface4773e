"""Files as people save them give the clean file's numbers, or a message with the place."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel.tables import table as sizes
from accel.tables.files import open_table
from accel.tables.roles import Roles
from accel.tables.samples import Samples
from accel.tables.table import GAPS, Reading

CLEAN = "x,z,y\n1.5,2,3.25\n2,1,5\n3,-7,7.5\n4,3,9\n5,9,1200.5\n"
BODY = CLEAN.partition("\n")[2]
NUMBERS = np.loadtxt(io.StringIO(BODY), delimiter=",")
FRAME = pd.DataFrame(NUMBERS, columns=["x", "z", "y"])
TURNED = "1.5,2,3,4,5\n2,1,-7,3,9\n3.25,5,7.5,9,1200.5\n"


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


def read(path, content=None, *, columns=(), categorical=(), drop_missing=False, **reading):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    reading = Reading(**reading)
    table = open_table(path, reading)
    roles = Roles.choose(table, None, columns, categorical)
    return Samples(table, roles, reading.gaps, drop_missing=drop_missing)


def numbers(samples):
    return np.column_stack(samples.whole())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my data [1].csv"


@pytest.fixture(params=["whole", "streamed"])
def any_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(sizes, "LARGE_BYTES", 1)
        monkeypatch.setattr(sizes, "PIECE_BYTES", 16)


SPELLINGS = {
    "as it is": lambda t: t,
    "byte-order mark": lambda t: "\ufeff" + t,
    "CRLF": lambda t: t.replace("\n", "\r\n"),
    "CR": lambda t: t.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "padded": lambda t: t.replace(",", " , "),
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "tabs and decimal commas": lambda t: t.replace(",", "\t").replace(".", ","),
    "spaces": lambda t: t.replace(",", " "),
    "aligned": lambda t: each_line(t, lambda line: "  " + line.replace(",", " \t  ") + " "),
    "quoted": lambda t: each_line(t, lambda line: '"' + line.replace(",", '","') + '"'),
    "blank lines": lambda t: "\n" + t.replace("\n", "\n \n\n"),
    "comments": lambda t: (
        '# 5" disks, by size\n\n' + t.replace("\n", '\n# 1,2,3\n#note\n # a "b\n')
    ),
    "title": lambda t: "Results of 2024\n" + t,
    "padded title": lambda t: "Results,,\n,,\n" + t,
    "trailing commas": lambda t: t.replace("\n", ",\n"),
    "one trailing comma": lambda t: t[:-1] + ",\n",
    "bare separators": lambda t: t + ",,\n,,\n",
    "Excel's separator line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "typeset minus": lambda t: t.replace("-", "−"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("text", [CLEAN, BODY, TURNED], ids=["header", "no header", "variables"])
def test_spellings(path, any_size, text, spelling):
    samples = read(path, SPELLINGS[spelling](text))
    np.testing.assert_array_equal(numbers(samples), NUMBERS)
    assert samples.names == (["x", "z"] if text == CLEAN else ["x_1", "x_2"])
    assert samples.table.layout == ("variables" if text == TURNED else "samples")


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.set_axis(list("abcde")).to_csv(quoting=2),  # R's write.csv
        FRAME.set_axis(list("12345")).to_csv(quoting=2, sep=" ", index_label=False),  # write.table
        FRAME.to_csv(index_label=False),
        pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
        FRAME.to_csv(index_label="#"),
        "# " + CLEAN,  # NumPy's savetxt
        "Source:,Lab,Bench\nRows:,5\n\n" + CLEAN,
        "x,1.5,2,3,4,5\nz,2,1,-7,3,9\ny,3.25,5,7.5,9,1200.5\n",
    ],
)
def test_names_are_found_and_row_names_left_out(path, text):
    samples = read(path, text)
    np.testing.assert_array_equal(numbers(samples), NUMBERS)
    assert (samples.names, samples.recipe.target) == (["x", "z"], "y")


def test_row_names_cannot_be_chosen(path):
    with pytest.raises(ValueError, match="row names"):
        read(path, FRAME.to_csv(), columns=["1-2"])


def test_pandas_numbers_for_names(path):
    np.testing.assert_array_equal(numbers(read(path, pd.DataFrame(NUMBERS).to_csv())), NUMBERS)
    with pytest.raises(ValueError, match="--header-line 1"):
        read(path, pd.DataFrame(NUMBERS).to_csv(index=False))
    np.testing.assert_array_equal(numbers(read(path, header_line=1)), NUMBERS)


def test_parquet_with_an_index(path, any_size):
    FRAME.set_axis([9, 4, 7, 1, 2]).to_parquet(path)
    np.testing.assert_array_equal(numbers(read(path)), NUMBERS)
    FRAME.set_index("x").to_parquet(path)
    np.testing.assert_array_equal(numbers(read(path)), NUMBERS)
    FRAME.mask(FRAME == 3).to_parquet(path)
    with pytest.raises(ValueError, match=r"row 3, column 1 \('x'\).*--drop-missing"):
        read(path)
    with pytest.raises(ValueError, match="damaged Parquet"):
        read(path, path.read_bytes()[:-20])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-7", ""), r"line 4, column 2 \('z'\).*missing.*--drop-missing"),
        (CLEAN.replace("-7", "NA"), r"line 4, column 2 .*--drop-missing"),
        (CLEAN.replace("-7", "?"), r"line 4, column 2 .*--na-values '\?'"),
        (CLEAN.replace("-7", "-inf"), r"line 4, column 2 .*infinite"),
        (CLEAN.replace("\n4,", "\n#DIV/0!,"), r"line 5, column 1 .*'#DIV/0!' is not a number"),
        (CLEAN.replace("\n4,", "\n#N/A,"), r"line 5, column 1 .*missing"),
        (CLEAN.replace("\n", "\n\n# note\n").replace("-7", "?"), r"line 10, column 2"),
        (CLEAN.replace("3,-7", "3"), r"line 4 has 2 fields"),
        (CLEAN.replace("-7", '"7'), r"line 4 has a quote"),
        (CLEAN.replace("z", "x"), r"columns 1 and 2 are both named 'x'"),
        ("x,kind,y\n1,a,2\n2,b,3\n", r"line 2, column 2 \('kind'\).*--columns.*--categorical"),
        ("x,y\n1,5,2,5\n2,5,3,5\n3,5,4,5\n4,5,6,5\n5,5,7,5\n", r"line 1 has 2 names.*4 fields"),
        ("x,y\n1,5,3\n2,5,4\n3,5,5\n4,5,9\n", r"line 1 has 2 names.*3 fields"),
        ("2019,2020\n1,2\n2,3\n3,5\n", r"header of numbers.*--header-line 1"),
        ("x;y\n1,5;2\n2,5;1.234\n3;4\n", r"line 3, column 2 .*decimal mark"),
        ("x\ty\n1,500\t2\n2,250\t3\n3\t4\n", r"line 2, column 1.*decimals or thousands"),
        ("id,x,y\na,1,2\n#b,2,3\nc,3,4\n", r"line 3, column 1 .*value or start a comment"),
        (TURNED.replace("-7", "x"), r"line 2, column 3: 'x' is not a number"),
        (TURNED.replace("-7,", ""), r"line 2 has 4 values, but line 1 has 5"),
        ("1,2,3\n4,5,6\n7,8,10\n", r"ambiguous.*--layout"),
        ("x,y\n", r"no rows"),
        ("", r"holds no table"),
        ("y\n1\n2\n", r"no input"),
    ],
)
def test_faults_are_named(path, any_size, content, message):
    with pytest.raises(ValueError, match=message):
        read(path, content)


def test_options_settle_what_is_ambiguous(path):
    square = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 10]])
    np.savetxt(path, square, delimiter=",")
    np.testing.assert_array_equal(numbers(read(path, layout="samples")), square)
    np.testing.assert_array_equal(numbers(read(path, layout="variables")), square.T)
    samples = read(path, "x\ty\n1,500\t2\n2,250\t3\n", decimal=",")
    assert numbers(samples).tolist() == [[1.5, 2], [2.25, 3]]


def test_gaps_are_dropped_only_in_columns_in_use(path, any_size):
    text = 'x,note,y\n1,,2\n-999.0,a,3\n3,"two\nlines, here",4\n4,b,\n5,5" wide,6\n?,c,7\n'
    samples = read(path, text, columns=["x"], gaps=(*GAPS, "?", "-999"), drop_missing=True)
    assert numbers(samples).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (samples.count, samples.dropped) == (3, 3)


def test_spellings_of_one_category_are_merged(path, any_size):
    text = "n,place,y\n10,caf\u00e9,1\n4.0, cafe\u0301,2\n4,bar ,3\n10.0,bar,4\n"
    samples = read(path, text, categorical=["n,place"])
    assert samples.names == ["n=10", "place=café"]
    assert numbers(samples).tolist() == [[1, 1, 1], [0, 1, 2], [0, 0, 3], [1, 0, 4]]


def test_categories_that_look_alike_are_pointed_out(path):
    with pytest.warns(UserWarning, match="'Male' and 'male'"):
        read(path, "sex,y\nmale,1\nMale,2\nfemale,3\n", categorical=["sex"])


def test_too_many_categories(path):
    with pytest.raises(ValueError, match="more than 1,000"):
        read(path, "id,y\n" + "".join(f"n{k},{k}\n" for k in range(1001)), categorical=["id"])


def test_very_long_lines(path):
    values = np.random.default_rng(0).standard_normal((2, 50_000))
    np.savetxt(path, values, delimiter=",")
    np.testing.assert_array_equal(numbers(read(path)), values.T)


def test_a_large_table_is_not_held(path, monkeypatch):
    monkeypatch.setattr(sizes, "LARGE_BYTES", 1)
    monkeypatch.setattr(sizes, "PIECE_BYTES", 100_000)
    samples = read(path, "x,y\n" + "".join(f"{k},{2 * k}\n" for k in range(100_000)))
    X, y = samples.sample()
    assert len(X) <= 40_000
    np.testing.assert_array_equal(y, 2 * np.arange(0, 100_000, X[1, 0]))
    lengths = [len(X) for X, _ in samples.pieces()]
    assert sum(lengths) == 100_000 and max(lengths) < 15_000


@given(
    st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, rows, separator, end):
    text = pd.DataFrame(rows, columns=["x", "y"]).to_csv(sep=separator, lineterminator=end)
    samples = read(tmp_path_factory.mktemp("table") / "t.csv", text, decimal=".")
    np.testing.assert_array_equal(numbers(samples), rows)
