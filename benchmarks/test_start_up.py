"""Whole processes that do next to nothing."""

import os
import subprocess
import sys
import tempfile

import pytest

FIRST_HOG = "import numpy as np; {}; hog(np.eye(64, dtype='uint8'))"
COMMANDS = {
    "import accel, whole process": (["-c", "import accel"], "import numpy"),
    "import accel.features.hog and a model, whole process": (
        ["-c", "from accel.features import hog; from accel.models import LinearRegression"],
        "import numpy",
    ),
    "accel --help, whole process": (["-m", "accel", "--help"], "import numpy"),
    "first HOG of one image, new process, empty caches": (
        ["-c", FIRST_HOG.format("from accel.features import hog")],
        FIRST_HOG.format("from skimage.feature import hog"),
    ),
}
workloads = pytest.mark.parametrize("workload", COMMANDS)


def python(*arguments):
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty, "ACCEL_BACKEND": "numpy"}
        subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, capture_output=True
        )


@workloads
def test_ours(ours, place, workload):
    if place.name != "numpy":
        pytest.skip("the default backend")
    ours(workload, lambda: python(*COMMANDS[workload][0]))


@workloads
def test_peer(peer, workload):
    script = COMMANDS[workload][1]
    peer(workload, "scikit-image" if "skimage" in script else script, lambda: python("-c", script))
