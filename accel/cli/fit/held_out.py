"""The score of a fit on rows that it has not seen, by cross-validation."""

import warnings
from typing import Any

import numpy as np

from accel.cli.fit import choices
from accel.cli.fit.job import Data, Job
from accel.core.folds import fold_numbers
from accel.estimator.scores import r_squared
from accel.tables.samples import Samples


def held_out_score(job: Job, model: Any, samples: Samples, data: Data | None) -> dict[str, Any]:
    if hasattr(model, "cv_scores_"):
        scores = np.reshape(model.cv_scores_, (len(model.degrees_), len(model.alphas_)))
        score = scores[model.degrees_.index(model.degree_)].max()
        return {"held_out": float(score), "folds": model.cv}
    if job.cv is None or data is None:
        return {"held_out": None, "folds": None}
    folds, predictions = fold_numbers(len(data.y), job.cv), np.empty_like(data.y)
    for fold in np.unique(folds):
        other = choices.build(job, samples)
        with warnings.catch_warnings(action="ignore"):  # the whole fit has given its own
            choices.fit(job, other, samples, data.only(folds != fold))
        predictions[folds == fold] = other.predict(data.X[folds == fold])
    if samples.classes is not None:
        return {"held_out": float(np.mean(predictions == data.y)), "folds": job.cv}
    centre = np.average(data.y, weights=data.weights) * ("no_intercept" not in job.options)
    rss, squares = (
        np.average((data.y - x) ** 2, weights=data.weights) for x in (predictions, centre)
    )
    return {"held_out": float(r_squared(rss, squares)), "folds": job.cv}
