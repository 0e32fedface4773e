"""Least squares over more data than memory holds."""

import json
import subprocess
import sys

import numpy as np
import pytest

from accel.models import LinearRegression

da = pytest.importorskip("dask.array")

DASK = "least squares on a Dask array, 4,000,000 x 50"
# Prints the seconds and the peak memory of a fit to `argv[1]` generated blocks of 40 MB.
GENERATED = """
import json, pathlib, re, sys, time
import dask.array as da, numpy as np
from accel.models import LinearRegression

X = da.random.default_rng(0).random((int(sys.argv[1]) * 100_000, 50), chunks=(100_000, 50))
y = X.map_blocks(lambda x: x @ np.arange(50.0) + np.sin(1e6 * x[:, 0]), drop_axis=1, dtype=float)
start = time.perf_counter()
model = LinearRegression().fit(X, y)
seconds = time.perf_counter() - start
assert np.allclose(model.coef_, np.arange(50), atol=0.01)
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(json.dumps([seconds, int(peak) * 1024]))
"""


@pytest.fixture(scope="module")
def lazy():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4_000_000, 50))
    y = X @ rng.standard_normal(50) + rng.standard_normal(len(X))
    return da.from_array(X, (100_000, 50), name=False), da.from_array(y, 100_000, name=False)


def test_dask(ours, place, lazy):
    if place.name != "numpy":
        pytest.skip("each worker selects its own backend")
    ours(DASK, lambda: LinearRegression(fit_intercept=False).fit(*lazy))


def test_dask_lstsq(peer, lazy):
    theirs = peer(DASK, "dask.array.linalg.lstsq", lambda: da.linalg.lstsq(*lazy)[0].compute())
    np.testing.assert_allclose(LinearRegression(fit_intercept=False).fit(*lazy).coef_, theirs, 1e-9)


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_thirty_gigabytes(note):
    def run(blocks):
        return json.loads(subprocess.check_output([sys.executable, "-c", GENERATED, str(blocks)]))

    (short, _), (long, peak) = run(75), run(750)
    note(
        "Least squares over 30 GB of generated Dask blocks",
        f"{long:.1f} s ({long / short:.1f} times 3 GB), peak {peak / 1e6:.0f} MB",
    )
    assert peak < 1e9
    assert long < 12 * short
