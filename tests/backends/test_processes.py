"""Threads, forks, signals and limits: conditions that need a process of their own."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import accel
from accel.backends import computing, cores

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")


def output_of(script, **environment):
    command = [sys.executable, "-c", "import numpy as np, accel\n" + textwrap.dedent(script)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("warm", [False, True])
def test_a_thread_that_outlives_the_main_one(warm):
    script = f"""
        import threading
        X = np.random.default_rng(0).random((200_000, 10))
        def fit():
            return round(accel.models.LinearRegression().fit(X, X.sum(1)).r2_)
        def later():
            threading.main_thread().join()
            print(fit(), len(accel.load_mnist().test_labels))
        {warm} and fit()
        threading.Thread(target=later).start()
    """
    assert output_of(script, ACCEL_THREADS="2") == "1 10000"


@posix
@pytest.mark.parametrize(
    "call",
    [
        "accel.models.LinearRegression().fit(repeated(10**7, 300), repeated(10**7, 1))",
        "accel.features.shape_features(repeated(10**7, 28, 28))",
    ],
)
def test_ctrl_c_ends_a_long_call(call):
    script = f"""
        import os, signal, threading, time
        def repeated(count, *shape):
            return np.broadcast_to(np.random.default_rng(0).random(shape), (count, *shape))
        def interrupt():
            global sent
            sent = time.perf_counter()
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1, interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.perf_counter() - sent)
    """
    # Left to finish, the other worker would need many seconds.
    assert float(output_of(script, ACCEL_THREADS="2", ACCEL_KERNELS="0")) < 2


@posix
def test_tables_after_a_fork(cli, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model"
    table.write_text("a,y\n1,2\n2,4\n3,6\n")
    cli("fit", table, "--save", model)
    script = f"""
        import os, signal
        model = accel.load({str(model)!r})
        for _ in range(2):
            if not os.fork():
                signal.alarm(10)
                try:
                    print(len(model.predict({str(table)!r})), flush=True)
                except accel.BackendError as error:
                    print("spawn" in str(error), flush=True)
                os._exit(0)
            os.wait()
            model.predict({str(table)!r})
    """
    assert output_of(script).split() == ["3", "True"]


def test_documented_modules_need_no_import_of_their_own():
    names = "accel.study.run_study, accel.report.write_report, accel.digits.DigitClassifier"
    assert output_of(f"print(len([{names}]))") == "3"


@pytest.fixture
def quota(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "_CGROUP", str(tmp_path))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores._allowance.cache_clear()
    yield tmp_path
    cores._allowance.cache_clear()


@pytest.mark.parametrize("limit", ["OMP_NUM_THREADS", "ACCEL_THREADS", "cgroup 1", "cgroup 2"])
def test_limits_hold_for_the_pool_and_every_blas(quota, monkeypatch, limit):
    accel.models.PCA().fit(np.eye(3))
    import scipy.linalg  # noqa: F401  (it brings a second BLAS)

    if limit == "cgroup 2":
        (quota / "cpu.max").write_text("50000 100000\n")
    elif limit == "cgroup 1":
        (quota / "cpu").mkdir()
        for name in ("quota", "period"):
            (quota / "cpu" / f"cpu.cfs_{name}_us").write_text("100000\n")
    else:
        monkeypatch.setenv(limit, "1")
    cores._allowance.cache_clear()
    cores._blas_libraries.cache_clear()  # other tests' libraries may have brought more
    with computing():
        threads = {row["num_threads"] for row in threadpool_info() if row["user_api"] == "blas"}
    assert (cores.worker_count(), threads) == (1, {1})


def test_arrays_sharded_over_a_mesh():
    pytest.importorskip("jax")
    script = """
        import jax
        jax.config.update("jax_num_cpu_devices", 4)
        rows = jax.NamedSharding(jax.make_mesh((4,), ("rows",)), jax.P("rows"))
        rng = np.random.default_rng(0)
        X, images = rng.random((400, 3), "float32"), rng.random((8, 24, 24), "float32")
        labels = (X.sum(1) > 1.5).astype("int32")
        for call, inputs in (
            (accel.features.hog, [images]),
            (jax.jit(accel.features.deskew), [images]),
            (lambda X, y: accel.models.LinearRegression().fit(X, y).predict(X), [X, X[:, 0]]),
            (lambda X, y: accel.models.LogisticRegression().fit(X, y).predict(X), [X, labels]),
        ):
            found = call(*(jax.device_put(x, rows) for x in inputs))
            np.testing.assert_allclose(found, call(*inputs), atol=1e-4)
            print(len(found.devices()))
    """
    assert output_of(script, JAX_PLATFORMS="cpu").split() == ["4"] * 4
