"""The CPU's kernels come in the background, and their cache survives what happens to files."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import features
from accel.backends.kernels import cache, cpu, demand, host
from tests.backends.test_processes import output_of, posix

# Raw moments of order 0 are the quickest kernel to compile.
PRELUDE = """
import os, sys, time
from accel.backends.kernels import cpu
images, launches = np.ones((30, 300, 300), "uint8"), []
cpu.launch = lambda *x, launch=cpu.launch: launches.append(1) or launch(*x)
def by_kernel(images=images):
    launches.clear()
    assert (accel.features.raw_moments(images, 0) == images[0].size).all()
    return bool(launches)
def until_kernel():
    while not by_kernel():
        time.sleep(0.05)
"""


def run(script, folder, **environment):
    return output_of(PRELUDE + textwrap.dedent(script), NUMBA_CACHE_DIR=str(folder), **environment)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    assert run("print(by_kernel())", folder, ACCEL_KERNELS="always") == "True"
    return folder


def test_the_array_form_serves_until_one_kernel_comes_for_every_size(tmp_path):
    script = """
        first = by_kernel()
        until_kernel()
        sizes = [(1, 1, 1), (5, 7, 9), (1, 900, 1100)]
        later = all(by_kernel(np.ones(size, "uint8")) for size in sizes)
        print(first, later, "numba" in sys.modules)
    """
    assert run(script, tmp_path) == "False True False"
    assert len(list(tmp_path.rglob("*.o"))) == 1


def test_a_later_process_has_the_kernel_at_its_first_call(filled):
    assert run("print(by_kernel())", filled) == "True"


def test_only_the_compile_under_way_outlives_a_script(tmp_path):
    run("by_kernel(), accel.features.hu_moments(images), accel.features.deskew(images)", tmp_path)
    assert not list(tmp_path.rglob("*.o"))  # so the script did not wait
    deadline = time.monotonic() + 60
    while not list(tmp_path.rglob("*.o")) and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(0.5)
    assert len({path.stem for path in (tmp_path / "accel").iterdir()}) == 1


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:99] + bytes(400) + x[499:]]
)
def test_a_damaged_file_is_compiled_again(damage, filled, tmp_path):
    shutil.copytree(filled, tmp_path, dirs_exist_ok=True)
    (file,) = tmp_path.rglob("*.o")
    file.write_bytes(damage(file.read_bytes()))
    assert run("print(by_kernel()); until_kernel()", tmp_path) == "False"
    assert run("print(by_kernel())", tmp_path) == "True"


@posix
def test_no_room_to_write_and_numba_turned_off(tmp_path):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        until_kernel()
    """
    run(script, tmp_path, NUMBA_DISABLE_JIT="1", PYTHONDONTWRITEBYTECODE="1")
    assert [file.stat().st_size for file in tmp_path.rglob("*.o")] == [100]


def test_no_folder_to_write_in(tmp_path, cli, monkeypatch):
    (tmp_path / "file").touch()
    run("until_kernel()", tmp_path / "file")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    result = cli("compile")
    assert result.exit_code == 2 and "NUMBA_CACHE_DIR" in result.stderr


@posix
def test_a_fork_during_a_compile(tmp_path):
    script = """
        import signal
        by_kernel()
        time.sleep(0.2)
        if not os.fork():
            signal.alarm(60)
            until_kernel()
            os._exit(0)
        print(os.wait()[1])
    """
    assert run(script, tmp_path) == "0"


def test_a_compiled_call_does_not_wait_for_another_threads_compile(filled, tmp_path):
    shutil.copytree(filled, tmp_path, dirs_exist_ok=True)
    script = """
        import threading
        compiling = threading.Thread(target=accel.features.deskew, args=(images,))
        compiling.start()
        time.sleep(0.2)
        print(by_kernel(), compiling.is_alive())
    """
    assert run(script, tmp_path, ACCEL_KERNELS="always") == "True True"


def test_an_upgrade_under_a_running_process(tmp_path):
    site = tmp_path / "site"
    ignored = shutil.ignore_patterns("__pycache__", "digits")
    shutil.copytree(Path(accel.__file__).parent, site / "accel", ignore=ignored)
    script = """
import pathlib, numpy as np, accel
from accel.features.kernels import moments
source = pathlib.Path(moments.__file__)
assert source.is_relative_to(pathlib.Path.cwd())
source.write_text(source.read_text().replace("out[k] = value", "out[k] = value + value"))
print(accel.features.raw_moments(np.ones((2, 2)), 0).item())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "ACCEL_KERNELS": "always"}
    found = [
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=site, env=environment, text=True
        )
        for _ in range(2)
    ]
    assert list(map(float, found)) == [4, 8]


@pytest.fixture
def afresh(monkeypatch, tmp_path):
    """No kernel is loaded, and none is on disk."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for known in (demand.demand_for, cpu.demands):
        known.cache_clear()
    yield
    for known in (demand.demand_for, cpu.demands):
        known.cache_clear()


def test_a_long_call_changes_to_the_kernel_when_it_comes(afresh, monkeypatch):
    waiting, launched, launch = [], [], cpu.launch
    monkeypatch.setattr(cache, "_in_background", waiting.append)
    monkeypatch.setattr(host, "_WORK_PER_LOOK", 1_000_000)
    monkeypatch.setattr(cpu, "launch", lambda *x: launched.append(len(x[2])) or launch(*x))
    images = np.arange(40, dtype="uint8")[:, None, None] * np.ones((250, 400), "uint8")
    backend = accel.backends.selected()

    def array_form(*arguments, run=backend._array_form):
        waiting.pop()()
        return run(*arguments)

    monkeypatch.setitem(vars(backend), "_array_form", array_form)
    assert features.raw_moments(images, 0).ravel().tolist() == list(range(0, 4_000_000, 100_000))
    assert launched == [30]


def test_a_compiler_that_cannot_run_is_reported_once(afresh, monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", "always")
    monkeypatch.setattr(sys, "executable", "no such python")
    with pytest.warns(RuntimeWarning, match="array form will serve.*did not start"):
        assert features.raw_moments(np.ones((2, 2)), 0) == 4
    assert features.raw_moments(np.ones((2, 2)), 0) == 4


def test_accel_compile_asks_for_all_that_the_features_need(afresh, cli, monkeypatch, tmp_path):
    asked = set()

    def poll(self, wait):
        assert wait
        asked.add(self.request)

    monkeypatch.setattr(cache.Native, "poll", poll)
    result = cli("compile", "--dtype", "uint8", "--hog", 6, 5, 1)
    assert str(tmp_path) in result.stdout and "ACCEL_KERNELS" not in os.environ
    compiled = set(asked)
    monkeypatch.setenv("ACCEL_KERNELS", "always")
    image = np.ones((50, 70), "uint8")
    features.hog(image, 6, (5, 5), (1, 1), feature_vector=False)
    features.shape_features(image, threshold=17, min_size=5)
    features.direction_histograms(image, sigma=3)
    assert asked == compiled
    features.raw_moments(image, 5)
    assert len(asked - compiled) == 1


def test_a_command_keeps_jaxs_programs_and_survives_their_damage(tmp_path):
    pytest.importorskip("jax")
    table = Path(accel.__file__).parents[1] / "examples" / "linear-2-inputs" / "data.csv"
    command = [sys.executable, "-m", "accel", "fit", table, "--backend", "jax", "--device", "cpu"]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True}
    first = subprocess.run(command, check=True, **options)
    kept = list(tmp_path.rglob("*-cache"))
    assert kept
    for file in kept:
        file.write_bytes(file.read_bytes()[:50])
    second = subprocess.run(command, check=True, **options)
    assert (second.stdout, second.stderr) == (first.stdout, b"")
