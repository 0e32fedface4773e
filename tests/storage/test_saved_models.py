import contextlib
import copy
import io
import json
import operator
import re
import zipfile
import zlib
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel import models
from tests.saved_models.cases import CASES, MORE, X, Y, answers, continued

FIXTURES = Path(__file__).parents[1] / "saved_models"
ALL = CASES | MORE
EXPECTED = json.loads((FIXTURES / "version_1" / "expected.json").read_text())
VERSIONS = ["version_1", "version_2"]
pytestmark = pytest.mark.filterwarnings("ignore:the fit has not converged")


def fitted(name):
    model, inputs, y = ALL[name]
    return model if inputs is None else copy.copy(model).fit(inputs, y)


@pytest.mark.parametrize("resumable", [True, False])
@pytest.mark.parametrize("name", ALL)
def test_every_estimator_comes_back_whole(name, resumable, tmp_path):
    model, inputs = fitted(name), ALL[name][1]
    accel.save(model, tmp_path / "model", resumable=resumable)
    loaded = accel.load(tmp_path / "model")
    assert (repr(loaded), vars(loaded).keys()) == (repr(model), vars(model).keys())
    for key, value in vars(model).items():
        if key[-1] == "_" and key not in ("recipe_", "model_"):
            assert type(getattr(loaded, key)) is type(value), key
            np.testing.assert_equal(getattr(loaded, key), value)
    if inputs is not None:
        np.testing.assert_allclose(answers(loaded, inputs), answers(model, inputs), rtol=1e-12)
    if hasattr(model, "equation"):
        assert loaded.equation() == model.equation()


@pytest.mark.parametrize("name", ALL)
def test_a_file_names_nothing_internal(name, tmp_path):
    accel.save(fitted(name), tmp_path / "model")
    text = zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    assert set(re.findall(r'"([A-Z][a-zA-Z]{2,})"', text)) == {type(ALL[name][0]).__name__}
    assert not re.findall(r'"_\w+"', text)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ALL)
def test_released_files_open_whole_and_carry_on(name, version):
    model, expected = accel.load(FIXTURES / version / f"{name}.accel"), EXPECTED[name]
    _, inputs, y = ALL[name]
    assert repr(model) == expected["repr"]
    assert all(hasattr(model, attribute) for attribute in expected["attributes"])
    if "answers" in expected:
        close = {"rtol": 1e-4, "atol": 1e-6} if name == "digits" else {"rtol": 1e-6, "atol": 1e-12}
        np.testing.assert_allclose(answers(model, inputs[:3]), expected["answers"], **close)
    if "equation" in expected:
        assert model.equation() == expected["equation"]
    if "continued" in expected:
        np.testing.assert_allclose(continued(model, inputs, y), expected["continued"], **close)


def test_a_file_without_what_partial_fit_needs(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(600, 500))
    for model in (models.LinearRegression(), models.PCA(2), models.NaiveBayes()):
        accel.save(model.fit(inputs, inputs[:, 0] > 0), tmp_path / "model", resumable=False)
        assert (tmp_path / "model").stat().st_size < 60_000
        with pytest.raises(ValueError, match="resumable=False"):
            accel.load(tmp_path / "model").partial_fit(inputs, inputs[:, 0] > 0)


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places_in(value[key], (*path, key))


def rewritten(source, target, change, sign=True):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        description = json.loads(members.pop("model.json"))
        change(description, members)
        if sign:
            description["checksum"] = zlib.crc32(json.dumps(description["model"]).encode())
        for name, content in (members | {"model.json": json.dumps(description)}).items():
            new.writestr(name, content)
    return target


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(VERSIONS), st.sampled_from([*CASES, "binned", "table"]), st.data())
def test_an_edited_file_is_refused_or_works(tmp_path, version, name, data):
    def edit(description, members):
        *path, last = data.draw(st.sampled_from(list(places_in(description["model"]))[1:]))
        holder = reduce(operator.getitem, path, description["model"])
        holder[last] = data.draw(st.sampled_from([None, "x", -1, 0, 2, 10**12, 0.5, [], True]))

    path = rewritten(FIXTURES / version / f"{name}.accel", tmp_path / "model", edit)
    with contextlib.suppress(accel.InputError):
        model = accel.load(path)
        if name == "table":
            model.predict({"kind": ["a"], "x": [3]})
        else:
            answers(model, ALL[name][1][:3])


def test_any_edit_of_a_description_is_noticed(tmp_path):
    def edit(description, _):
        description["model"]["fields"]["options"]["fields"]["alpha"] = 5.0

    path = rewritten(FIXTURES / "version_2" / "linear.accel", tmp_path / "model", edit, sign=False)
    with pytest.raises(ValueError, match="has been changed"):
        accel.load(path)


@pytest.mark.parametrize("shape", [(10**15, 0), (10**12,), (0,)])
def test_a_shape_is_not_taken_on_trust(tmp_path, shape):
    def edit(_, members):
        header = io.BytesIO()
        fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(header, fields)
        members["0.npy"] = header.getvalue()

    with pytest.raises(ValueError, match="damaged"):
        accel.load(rewritten(FIXTURES / "version_1" / "linear.accel", tmp_path / "model", edit))


def test_a_table_model_of_version_1():
    model = accel.load(FIXTURES / "version_1" / "table.accel")  # y = 1 + 2x, and 10 more for "b"
    np.testing.assert_allclose(model.predict({"kind": ["b", "a"], "x": [3, 4]}), [17, 9])


def test_a_naive_bayes_table_model_of_version_1():
    model = accel.load(FIXTURES / "version_1" / "table_naive_bayes.accel")
    assert model.predict({"kind": ["a", "b"], "x": [1, 7]}).tolist() == ["lo", "hi"]


def test_saved_on_one_backend_it_loads_on_any(xp, tmp_path):
    accel.save(models.LinearRegression().fit(xp.asarray(X), xp.asarray(Y)), tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert isinstance(loaded.coef_, np.ndarray)
    np.testing.assert_allclose(xp.numpy(loaded.predict(xp.asarray(X))), Y, atol=0.2)


def test_a_loaded_model_keeps_its_names_and_carries_on(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    accel.save(models.LinearRegression().partial_fit(frame[:30], Y[:30]), tmp_path / "model")
    loaded = accel.load(tmp_path / "model").partial_fit(frame[30:], Y[30:])
    assert loaded.equation() == models.LinearRegression().fit(frame, Y).equation()


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(TypeError, match="cannot be saved"):
        accel.save(models.LinearRegression(alpha=print), tmp_path / "model")
    with pytest.raises(TypeError, match="accel's own models"):
        accel.save(str(tmp_path / "model"), models.LinearRegression())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "earlier")]


@given(st.data())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path, data):
    good = (FIXTURES / "version_1" / "linear.accel").read_bytes()
    at = data.draw(st.integers(0, len(good) - 1))
    rest = b"" if data.draw(st.booleans()) else bytes([good[at] ^ 0x55]) + good[at + 1 :]
    (tmp_path / "model").write_bytes(good[:at] + rest)
    try:
        model = accel.load(tmp_path / "model")
    except ValueError as error:
        assert "is not a saved accel model" in str(error)
    else:  # a date, say
        np.testing.assert_allclose(model.predict(X), Y, atol=0.2)


def test_newer_and_foreign_files(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], object))
    for description, message in (
        ({"version": 3}, "version 3, from a newer accel"),
        ({"version": 1, "model": {"object": ["Popen", {}]}}, "does not know"),
        ({"version": 1, "model": {"array": 0}}, "allow_pickle"),
        ({"version": 1, "model": 5}, "not a saved accel model"),
    ):
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            archive.writestr("model.json", json.dumps(description))
            archive.writestr("0.npy", pickled.getvalue())
        with pytest.raises(ValueError, match=message):
            accel.load(tmp_path / "model")
