import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import array_api_strict as strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import accel
from accel.backends import selected, survey
from accel.backends.threads import share_out
from accel.features import raw_moments
from accel.models import LinearRegression

no_gpu = pytest.mark.skipif(
    any(row["available"] and row["device"] == "cuda" for row in survey()), reason="there is a GPU"
)


def test_the_environment_is_read_at_use(monkeypatch):
    assert selected().name == "numpy"
    monkeypatch.setenv("ACCEL_BACKEND", "jax")
    assert selected().name == "jax"
    with accel.use_backend("numpy"):
        assert selected().name == "numpy"
    assert selected().name == "jax"


def test_an_override_belongs_to_its_thread_or_task():
    async def name_after_a_pause(backend):
        with accel.use_backend(backend):
            await asyncio.sleep(0)
            return selected().name

    async def both():
        return await asyncio.gather(name_after_a_pause("jax"), name_after_a_pause("numpy"))

    assert asyncio.run(both()) == ["jax", "numpy"]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with accel.use_backend("jax"):
            assert pool.submit(selected).result().name == "numpy"


@pytest.mark.parametrize(
    ("name", "device", "message"),
    [
        ("keras", None, "unknown backend 'keras'.*numpy, cupy, jax, torch, auto"),
        ("jax", "gpu", "unknown device 'gpu'"),
        ("numpy", "cuda", "'numpy' cannot run on cuda"),
        ("jax", "cuda:99", "cannot run on cuda:99"),
        pytest.param("cupy", None, "'cuda12' or 'cuda13'", marks=no_gpu),
        pytest.param("auto", "cuda", "no backend can run on cuda", marks=no_gpu),
    ],
)
def test_an_unusable_choice_is_an_error(name, device, message, monkeypatch):
    monkeypatch.setenv("ACCEL_BACKEND", name)
    monkeypatch.setenv("ACCEL_DEVICE", device or "")
    with pytest.raises(accel.BackendError, match=message):
        raw_moments(np.ones((2, 2)))


@no_gpu
def test_auto_ends_at_numpy():
    with accel.use_backend("auto") as backend:
        assert backend.name == "numpy"


def test_mixed_devices_are_refused_and_host_data_follows():
    X, y = np.arange(4.0)[:, None], np.arange(4.0)
    there = strict.asarray(X, device=strict.Device("device1"))
    for other in (strict.asarray(y), jnp.asarray(y)):
        with pytest.raises(ValueError, match=r"X is on .*device1.* but y is on"):
            LinearRegression().fit(there, other)
    assert LinearRegression().fit(there, y).coef_.device == there.device


def test_moving_data_on_purpose():
    with accel.use_backend("jax", "cpu"):
        moved = accel.asarray([[1.5, 2.5]])
    assert isinstance(moved, jax.Array)
    assert isinstance(accel.asarray(moved), np.ndarray)
    np.testing.assert_array_equal(accel.to_numpy(moved), [[1.5, 2.5]])


def test_jax_keeps_host_precision_and_the_callers_settings():
    with accel.use_backend("jax", "cpu"), jax.numpy_rank_promotion("raise"):
        model = LinearRegression().fit(1e8 + np.arange(3.0)[:, None], [0, 1, 2])
        assert not jax.config.jax_enable_x64
        assert jax.config.jax_default_matmul_precision is None
    np.testing.assert_allclose(model.coef_, [1], rtol=1e-12)
    assert model.coef_.flags.writeable


def test_a_callers_float32_jax_arrays_get_float32_back():
    X = jnp.arange(8.0).reshape(4, 2) ** 2
    model = LinearRegression(degree=1).fit(X, X @ jnp.array([1.0, 2.0]))
    assert (type(model.coef_), model.coef_.dtype) == (type(X), "float32")
    np.testing.assert_allclose(jax.jit(model.predict)(X), X @ jnp.array([1.0, 2.0]), rtol=1e-5)


def test_a_jitted_feature_calls_the_kernel():
    if jax.default_backend() != "cpu":
        pytest.skip("on a GPU, that depends on CuPy")
    text = jax.jit(raw_moments).lower(jnp.ones((2, 4, 4))).as_text()
    assert ("callback" in text, "dot_general" in text) == (True, False)


def test_float32_products_never_drop_to_tf32(monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", "0")
    dots = [
        line
        for line in jax.jit(lambda x: raw_moments(x))
        .lower(jnp.ones((2, 4, 4)))
        .as_text()
        .splitlines()
        if "dot_general" in line
    ]
    assert dots
    assert all("HIGHEST" in line for line in dots)


def test_new_batch_sizes_seldom_compile(caplog):
    with accel.use_backend("jax", "cpu"), jax.log_compiles():
        for count in range(17, 60):
            raw_moments(np.ones((count, 5, 7)))
    assert sum("Compiling" in record.message for record in caplog.records) == 1


def test_blas_limits_come_back_after_overlapping_calls(monkeypatch):
    monkeypatch.setenv("ACCEL_THREADS", "2")

    def numpys_threads(_=None):
        return min(row["num_threads"] for row in threadpool_info() if row["user_api"] == "blas")

    before = numpys_threads()
    assert share_out(numpys_threads, [0, 1]) == [1, 1]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: share_out(numpys_threads, [0, 1]), range(24)))
        assert numpys_threads() == before


def test_nothing_heavy_is_imported_for_a_small_call():
    script = (
        "import sys, accel, accel.cli; accel.features.hog([[0] * 24] * 24);"
        "accel.models.LinearRegression().fit([[1], [2]], [1, 2]);"
        "heavy = {'jax', 'cupy', 'numba', 'scipy', 'sklearn', 'matplotlib', 'dask'};"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_info(cli):
    report = json.loads(cli("info", "--json", "--backend", "jax").stdout)
    assert report["selected"]["backend"] == "jax"
    assert [row["backend"] for row in report["backends"]] == [
        "numpy",
        "cupy",
        "jax",
        "jax",
        "torch",
        "torch",
    ]
    refused = cli("info", "--backend", "keras")
    assert (refused.exit_code, "unknown backend" in refused.stderr) == (2, True)
    assert "available" in refused.stdout


@no_gpu
@pytest.mark.parametrize("option", ["--backend", "--require"])
def test_a_named_backend_that_cannot_load_fails_the_run(option):
    command = [sys.executable, "-m", "pytest", option, "cupy", "--collect-only", __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert f"{option} cupy" in result.stderr


def test_long_integers_survive_with_x64_off():
    seconds, y = (1_700_000_000 + np.arange(60, dtype="int32"))[:, None], np.arange(60.0)
    X = jnp.asarray(seconds)
    predicted = LinearRegression(degree=2).fit(X, y).predict(X)
    assert predicted.dtype == "float32"
    np.testing.assert_allclose(predicted, y, atol=1e-4)
    labels = 2**40 + np.arange(60) % 2
    model = accel.models.NaiveBayes(discrete=[0]).fit(X, labels)
    np.testing.assert_array_equal(model.predict(X), labels)


def test_a_large_offset_in_y_survives_float32_inputs():
    X = np.arange(60, dtype="float32")[:, None]
    y = 1.7e9 + np.arange(60)
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, rtol=0, atol=1e-4)
    assert model.score(jnp.asarray(X), y) == pytest.approx(1)
