"""`accel mnist` as a whole process: its time, its peak memory and its accuracy."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks import peers

STUDY = "the whole accel mnist process, against HOG alone"
TARGETS = {
    "naive_bayes_classic": 0.92,
    "naive_bayes": 0.96,
    "normal_equation": 0.994,
    "gradient_descent": 0.993,
}
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "accel", "mnist", "--json", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_process(backend, device):
    """What the command prints, and its peak resident memory in bytes."""
    options = ["--backend", backend] + ["--device", device] * bool(device)
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    figures, peak = done.stdout.splitlines()
    return json.loads(figures), int(peak) * (1 if sys.platform == "darwin" else 1024)


@pytest.mark.skipif(os.name != "posix", reason="peak memory is read with the resource module")
def test_study(ours, place, note):
    if place.resident:
        pytest.skip("the command reads its own data")
    runs = []
    ours(STUDY, lambda: runs.append(run_process(*place.selection)))
    figures, peak = runs[-1]  # the first may have compiled kernels
    accuracies = {name: model["accuracy"] for name, model in figures["models"].items()}
    note(f"Peak memory of accel mnist, {place.name}", f"{peak / 1e9:.2f} GB")
    assert all(accuracies[name] >= least for name, least in TARGETS.items()), accuracies
    if place.backend == "numpy":
        assert peak < 1.5e9


def test_study_scikit_image(peer, digits):
    """Every 14th digit, with the time scaled up."""
    hog, some = pytest.importorskip("skimage.feature").hog, digits[::14]
    peer(
        STUDY,
        "scikit-image HOG, 4 px cells",
        lambda: peers.loop(lambda image: hog(image, 9, (4, 4), (2, 2)), some),
        scale=14,
    )
