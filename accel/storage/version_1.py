"""Version 1 of the format as version 2. It held each object's own fields, by their names then."""

from typing import Any

import numpy as np

from accel.core.state import StateError

Fields = dict[str, Any]


def converted(model: Any) -> Fields:
    try:
        return _record(model)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise StateError(f"{type(error).__name__}: {error}") from error


def _record(model: Fields) -> Fields:
    name = model["class"]
    if name == "TableModel":
        recipe = _fields(model["recipe"])
        # The layout was not kept. Without a header it may have been either.
        recipe |= {"layout": "samples" if recipe["named"] else "variables", "decimal": None}
        recipe |= {"formats": {}, "units": {}, "logs": []}
        return {"estimator": name, "columns": recipe, "model": _record(model["model"])}
    options = {k: v for k, v in _fields(model).items() if "_" not in (k[0], k[-1])}
    record = {"estimator": name, "options": options}
    if not any(key[-1] == "_" for key in model):
        return record
    stats = model.get("_statistics")
    if name == "BayesianRegression" and stats and stats["weight"] != stats["count"]:
        options["weights"] = "counts"  # as they then were, so that `partial_fit` goes on alike
    state = {key[:-1]: value for key, value in model.items() if key[-1] == "_"}
    state |= _STATES[name](model) if name in _STATES else {}
    return record | {"state": state, "resume": _resume(model)}


def _fields(thing: Fields) -> Fields:
    return {key: value for key, value in thing.items() if key != "class"}


def _basis(basis: Fields) -> Fields:
    terms = _fields(basis["terms"])
    return terms | {key: basis[key] for key in ("centre", "scale", "reach")}


def _polynomial(solution: Fields) -> Fields:
    return _fields(solution) | {"basis": _basis(solution["basis"])}


def _resume(model: Fields) -> Fields | None:
    if "_moments" in model:
        moments = _fields(model["_moments"])
        moments["scatter"] = moments.pop("squares")
        return moments
    if (stats := model.get("_statistics")) is None:
        return None
    terms = {"centre": np.zeros_like(stats["mean"]), "offset": stats["mean"]}
    targets = {"centre": stats["target_centre"], "offset": stats["target_mean"]}
    return {
        "basis": _basis(stats["basis"]),
        "count": stats["count"],
        "weight": stats["weight"],
        "terms": terms | {"scatter": stats["gram"]},
        "targets": targets | {"scatter": stats["target_squares"]},
        "cross": stats["cross"],
        "product_precision": stats["eps"],
        "input_precision": stats["input_eps"],
        "log_weight": 0.0 if stats["weight"] == stats["count"] else np.nan,
    }


def _linear(model: Fields) -> Fields:
    return {"polynomial": _polynomial(model["_solution"]), "one_target": model.get("_flat", False)}


def _bayesian(model: Fields) -> Fields:
    band = {key: model["_band"].get(key) for key in ("mean", "root", "prior")}
    band |= {"base": model["_band"]["base"] - 1, "scale": np.array([model["_band"]["noise"]])}
    return _linear(model) | {"band": band, "one_target": True}


def _sinusoidal(model: Fields) -> Fields:
    waves = _fields(model["_waves"])
    return {"waves": waves | {"trend": _polynomial(waves["trend"])}}


def _network(model: Fields) -> Fields:
    network = _fields(model["_network"])
    layers = network.pop("layers")
    pairs = zip(layers[::2], layers[1::2], strict=True)
    network["layers"] = [{"weights": weights, "biases": biases} for weights, biases in pairs]
    return {"network": network, "one_target": model.get("_flat", False)}


def _naive_bayes(model: Fields) -> Fields:
    return {
        "gaussians": _fields(model["_gaussians"]),
        "counted": [_fields(column) for column in model["_counted"]],
        "text": [{"column": k, "categories": words} for k, words in model["_words"].items()],
        "times": [],
        "labelled": [],
        "class_prior": model["_prior"],
        "class_count": model["_moments"]["class_weight"],
        "alpha": model["_alpha"],
    }


def _pca(model: Fields) -> Fields:
    projection = _polynomial(model["_forward"])
    return {"projection": projection, "stretch": model["_stretch"], "origin": model["_mean"]}


def _digits(model: Fields) -> Fields:
    recipe = model["recipe_"]
    return model["histogram_options_"] | {
        "pca": _record(recipe["pca"]),
        "pairs": recipe["pairs"],
        "gain": recipe["gain"],
        "classifier": _record(model["model_"]),
    }


_STATES = {
    "BayesianRegression": _bayesian,
    "DigitClassifier": _digits,
    "LeastSquaresClassifier": _linear,
    "LinearRegression": _linear,
    "LogisticRegression": _linear,
    "MLPClassifier": _network,
    "MLPRegressor": _network,
    "NaiveBayes": _naive_bayes,
    "PCA": _pca,
    "SinusoidalRegression": _sinusoidal,
}
