"""`accel fit` from the start of the process to its end, against the script that it replaces."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

ROWS = {"ten rows": 10, "100 MB": 1_000_000}
WORKLOAD = "accel fit, whole process, {}"
SCRIPT = """
import json, sys
import pandas as pd
from sklearn.linear_model import {name}

table = pd.read_csv(sys.argv[1], engine={engine!r})
X, y = table.iloc[:, :-1], table.iloc[:, -1]
model = {name}().fit(X, y)
print(json.dumps({{"coef": model.coef_.tolist(), "r2": model.score(X, y)}}))
"""


@pytest.fixture(scope="module", params=ROWS)
def table(request, tmp_path_factory):
    """The workload's name, a CSV file of ten columns, and the least-squares weights."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS[request.param], 9)).round(7)
    y = (X @ rng.standard_normal(9) + 3 + rng.standard_normal(len(X))).round(7)
    X = X[:, :3] if len(X) == 10 else X
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    pl.DataFrame(X, orient="row").with_columns(y=y).write_csv(path)
    return WORKLOAD.format(request.param), path, np.linalg.lstsq(np.c_[X, y**0], y)[0][:-1]


def output_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return json.loads(done.stdout)


def test_fit(ours, place, table):
    if place.resident:
        pytest.skip("a command reads its data from a file")
    (workload, path, coef), (backend, device) = table, place.selection
    command = ["-m", "accel", "fit", path, "--json", "--backend", backend]
    command += ["--device", device] if device else []
    results = []
    ours(workload, lambda: results.append(output_of(*command)))
    np.testing.assert_allclose(results[0]["coef"], coef, 1e-9)


@pytest.mark.parametrize(
    ("engine", "name"),
    [("c", "LinearRegression"), ("pyarrow", "LinearRegression"), ("pyarrow", "Ridge")],
)
def test_fit_pandas_and_scikit_learn(peer, table, engine, name):
    for module in "pandas", "sklearn", *["pyarrow"] * (engine == "pyarrow"):
        pytest.importorskip(module)
    (workload, path, _), script = table, SCRIPT.format(engine=engine, name=name)
    peer(workload, f"pandas ({engine}) + {name}", lambda: output_of("-c", script, path))
