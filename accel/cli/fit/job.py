"""What `accel fit` was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from accel.cli._table_options import given
from accel.cli.fit.specs import MODELS
from accel.tables.samples import Samples
from accel.tables.table import Reading


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, samples: Samples) -> "Data":
        return cls(*samples.whole(), samples.column(samples.roles.weights))

    def only(self, rows: np.ndarray) -> "Data":
        return Data(
            self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )


@dataclass(frozen=True)
class Job:
    table: Path
    reading: Reading
    model: str
    options: dict[str, Any]  # the model's options that the user gave
    target: str | None = None
    columns: Sequence[str] = ()
    categorical: Sequence[str] = ()
    drop_missing: bool = False
    keep_totals: bool = False
    scheduler: str | None = None
    log: Sequence[str] = ()
    weights: str | None = None
    by: str | None = None
    cv: int | None = None
    config: Path | None = None

    @property
    def chooses(self) -> bool:
        return "auto" in self.options.values()

    @property
    def descends(self) -> bool:
        """Whether this is a descent that can be watched."""
        return self.model == "linear" and self.options.get("solver") == "gradient"

    @property
    def streams(self) -> bool:
        needs_rows = self.options.keys() & {"batch_size", "bins"}  # to shuffle, or for quantiles
        refits = self.cv is not None and (self.model != "linear" or self.descends)
        return MODELS[self.model].streams and not (needs_rows or refits or self.by)


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    precision: int
    plot: Path | None
    animate: Path | None
    save: Path | None
    show: bool | None
    trace: bool | None
    diagnostics: Path | None

    @classmethod
    def take(cls, options: dict[str, Any], precision: int = 4) -> "Outputs":
        """Remove the output options from `options`."""
        taken = {name: options.pop(name) for name in cls.__dataclass_fields__}
        if taken["precision"] is None:
            taken["precision"] = precision
        return cls(**taken)

    @property
    def files(self) -> dict[str, Path]:
        return given(
            {name: getattr(self, name) for name in ("plot", "animate", "diagnostics", "save")}
        )
