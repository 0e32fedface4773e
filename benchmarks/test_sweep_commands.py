"""The commands as whole processes, on untuned files, beside the scripts that they replace."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import accel
from accel.models import LinearRegression
from benchmarks.test_sweep_images import images_of

pd, joblib = pytest.importorskip("pandas"), pytest.importorskip("joblib")
linear = pytest.importorskip("sklearn.linear_model")
pytestmark = pytest.mark.sweep

FIT = """
import pandas as pd
from sklearn.{module} import {model}
table = pd.read_csv({file!r}, engine="pyarrow")
X, y = table.iloc[:, :-1], table.iloc[:, -1]
print({model}().fit(X, y).score(X, y))
"""
PREDICT = """
import joblib, pandas as pd
X = pd.read_csv("tall.csv", engine="pyarrow").iloc[:, :-1]
pd.DataFrame(joblib.load("model.joblib").predict(X)).to_csv("out.csv", index=False)
"""
FEATURES = """
import glob, cv2, numpy as np
hog = cv2.HOGDescriptor((48, 32), (16, 16), (8, 8), (8, 8), 9)
np.save("out.npy", [hog.compute({image}[:32, :48]) for x in {source}])
"""
HOG = "-o out.npy --features hog --cell 8"
# Our arguments, then the peer's name and script.
CASES = {
    "accel fit: 300,000 x 12": (
        "fit tall.csv",
        "pandas + Ridge",
        FIT.format(module="linear_model", model="Ridge", file="tall.csv"),
    ),
    "accel fit: 4,000 x 600": (
        "fit wide.csv",
        "pandas + Ridge",
        FIT.format(module="linear_model", model="Ridge", file="wide.csv"),
    ),
    "accel fit, logistic: 300,000 x 12, text labels": (
        "fit labelled.csv --model logistic",
        "pandas + LogisticRegression",
        FIT.format(module="linear_model", model="LogisticRegression", file="labelled.csv"),
    ),
    "accel fit, naive Bayes: 300,000 x 12, text labels": (
        "fit labelled.csv --model naive-bayes",
        "pandas + GaussianNB",
        FIT.format(module="naive_bayes", model="GaussianNB", file="labelled.csv"),
    ),
    "accel run: 30 x 12": (
        "run config.json",
        "pandas + Ridge",
        FIT.format(module="linear_model", model="Ridge", file="short.csv"),
    ),
    "accel predict: 300,000 x 12": (
        "predict model.accel tall.csv -o out.csv",
        "pandas + Ridge",
        PREDICT,
    ),
    "accel features: 3,000 PNG files of 37x53": (
        f"features pictures --no-frame {HOG}",
        "OpenCV script",
        FEATURES.format(image="cv2.imread(x, 0)", source="glob.glob('pictures/*')"),
    ),
    "accel features: .npy of 60,000 of 37x53": (
        f"features stack.npy {HOG}",
        "OpenCV script",
        FEATURES.format(image="x", source="np.load('stack.npy')"),
    ),
    "accel info": ("info", "sklearn.show_versions", "import sklearn; sklearn.show_versions()"),
}
cases = pytest.mark.parametrize("name", CASES)


def table(rows, inputs):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(2, 3, (rows, inputs)).round(4)).add_prefix("x")
    return X.assign(y=(X.mean(axis=1) + rng.standard_normal(rows)).round(4))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, tall = tmp_path_factory.mktemp("commands"), table(300_000, 12)
    labelled = tall.assign(y=pd.qcut(tall.y, 3, ["low", "middling", "high"]))
    tables = {"tall": tall, "short": tall[:30], "wide": table(4000, 600), "labelled": labelled}
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    config = {"regression_method": "normal", "regression_type": "linear"}
    (folder / "config.json").write_text(json.dumps(config | {"input_file_path": "variables.csv"}))
    tall[:30].T.to_csv(folder / "variables.csv", header=False, index=False)
    accel.save(LinearRegression().fit(tall.iloc[:, :-1], tall.y), folder / "model.accel")
    joblib.dump(linear.Ridge().fit(tall.iloc[:, :-1], tall.y), folder / "model.joblib")
    images = images_of("3,000 of 37x53")
    np.save(folder / "stack.npy", np.tile(images, (20, 1, 1)))
    (folder / "pictures").mkdir()
    for k, image in enumerate(images):
        Image.fromarray(image).save(folder / f"pictures/{k}.png")
    return folder


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@cases
def test_ours(ours, place, folder, name):
    if place.resident:
        pytest.skip("a command reads its data from a file")
    backend, device = place.selection
    options = ["--backend", backend] + ["--device", device] * bool(device)
    ours(name, lambda: python(folder, "-m", "accel", *CASES[name][0].split(), *options))


@cases
def test_peer(peer, folder, name):
    _, rival, script = CASES[name]
    peer(name, rival, lambda: python(folder, "-c", script))
