"""`accel fit --by`: the same fit to each group of rows."""

import warnings
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.cli.fit import choices, results
from accel.cli.fit.job import Data, Job
from accel.core.encoding.categories import in_order
from accel.core.labels import factorised
from accel.tables.samples import Samples

MAX_GROUPS = 10_000


def fit_groups(job: Job, samples: Samples, data: Data, precision: int) -> list[dict[str, Any]]:
    """A group that cannot be fitted has an `error`, and spoils no other."""
    names, codes = factorised("--by", samples.column(samples.roles.by), len(data.y))
    if len(names) > MAX_GROUPS:
        raise InputError(
            f"--by makes {len(names):,} groups; the limit is {MAX_GROUPS:,}. In Python, "
            "accel.models.grouped_least_squares takes any number"
        )
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    members = dict(zip(names.tolist(), rows, strict=True))
    found = []
    for name in in_order(members):
        own, model = data.only(members[name]), choices.build(job, samples)
        result: dict[str, Any] = {"group": name, "samples": len(own.y)}
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result |= choices.fit(job, model, samples, own)
                result |= results.of_fit(job, model, samples, own, precision)
            except InputError as error:
                result["error"] = str(error)
        found.append(result | {"warnings": [str(each.message) for each in caught]})
    if all("error" in result for result in found):
        raise InputError(f"no group can be fitted; for {found[0]['group']!r}: {found[0]['error']}")
    return found
