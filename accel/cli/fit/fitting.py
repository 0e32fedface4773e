"""The work of `accel fit` and `accel run`: check the request, read, fit, draw, save, report."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from accel._errors import InputError
from accel.cli._shared import print_json
from accel.cli._table_options import given, refuse_overwriting
from accel.cli.fit import choices
from accel.cli.fit.report import report, summarise
from accel.cli.fit.specs import MODELS
from accel.core.files import replacing
from accel.models import Stream
from accel.tables.files import open_table
from accel.tables.roles import Roles
from accel.tables.samples import Samples
from accel.tables.table import Reading

_MANY_ROWS = 500_000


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
    config: Path | None = None

    @property
    def descends(self) -> bool:
        """Whether this is a descent that can be watched."""
        return self.model == "linear" and self.options.get("solver") == "gradient"

    @property
    def streams(self) -> bool:
        needs_rows = self.options.keys() & {"batch_size", "bins"}  # to shuffle, or for quantiles
        return MODELS[self.model].streams and not needs_rows


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    precision: int
    plot: Path | None
    animate: Path | None
    save: Path | None
    show: bool | None
    trace: bool | None

    @classmethod
    def take(cls, options: dict[str, Any], precision: int = 4) -> "Outputs":
        """Remove the output options from `options`."""
        taken = {name: options.pop(name) for name in cls.__dataclass_fields__}
        if taken["precision"] is None:
            taken["precision"] = precision
        return cls(**taken)

    @property
    def files(self) -> dict[str, Path]:
        return given({"plot": self.plot, "animate": self.animate, "save": self.save})


def fit_table(job: Job, outputs: Outputs) -> None:
    _check(job, outputs)
    with ExitStack() as stack:  # the files appear together, and only if all went well
        drafts = {name: stack.enter_context(replacing(to)) for name, to in outputs.files.items()}
        client = None
        if job.scheduler is not None:
            from accel.backends.dask.cluster import connect

            client = stack.enter_context(connect(job.scheduler))
        samples = _read(job)
        # Many rows fit sooner piece by piece than joined, but a watched descent needs them all.
        many = samples.count > _MANY_ROWS and not _watched(job, outputs)
        streamed = job.streams and (samples.large or many or client is not None)
        if samples.large and not streamed:
            click.echo("This fit cannot stream: the columns in use are held in memory.", err=True)
        arrays = None if streamed else samples.whole()
        model = choices.build(job.model, job.options, samples)
        if job.model == "logistic":
            assert arrays is not None
            notes = {"penalty": choices.fit_logistic(model, samples, *arrays)}
        else:
            _fit(job, outputs, model, samples, arrays, client, drafts.get("animate"))
            notes = {}
        result = summarise(job.model, model, samples, arrays, outputs.precision) | notes
        shown = outputs.show and not job.descends  # a descent has had its window
        if outputs.plot or shown:
            from accel.plots import display
            from accel.plots.regression import plot_fit

            X, y = arrays or samples.sample()
            figure = plot_fit(model, X, y, names=samples.names, target=samples.recipe.target)
            if outputs.plot:
                display.save(figure, drafts["plot"])
        if outputs.save:
            from accel.storage import save
            from accel.tables.model import TableModel

            save(TableModel(model, samples.recipe), drafts["save"])
    if outputs.as_json:
        print_json(result)
    else:
        click.echo(report(result, samples, outputs.precision))
    if shown:
        display.show(figure)
    elif outputs.show:
        from accel.plots.display import wait_for_windows

        wait_for_windows()


def _watched(job: Job, outputs: Outputs) -> bool:
    return job.descends and bool(outputs.animate or outputs.show)


def _check(job: Job, outputs: Outputs) -> None:
    """Refuse what cannot succeed, before the table is read."""
    choices.check(job.model, job.options)
    for name in given({"animate": outputs.animate, "trace": outputs.trace}):
        if job.model != "linear":
            raise InputError(f"--{name} follows the descent of a linear model, not of {job.model}")
        if not job.descends:
            how = '"regression_method": "gradient"' if job.config else "--solver gradient"
            raise InputError(f"--{name} follows the descent of a linear model; it needs {how}")
    if job.scheduler is not None and not job.streams:
        streaming = ", ".join(name for name, spec in MODELS.items() if spec.streams)
        raise InputError(f"--scheduler fits {streaming} models, without --batch-size or --bins")
    if outputs.animate and outputs.animate.suffix.lower() != ".gif":
        raise InputError(f"--animate writes a GIF; end the name {outputs.animate} in .gif")
    refuse_overwriting([job.table, *filter(None, [job.config])], **outputs.files)
    if outputs.plot or outputs.show:
        from accel.plots import display

        if outputs.plot:
            display.check_format(outputs.plot)
        if outputs.show and not display.has_display():
            raise InputError(
                "--show needs a display, and a toolkit for Matplotlib such as Tk or Qt; "
                "write a file with --plot or --animate instead"
            )


def _read(job: Job) -> Samples:
    try:
        return _samples(job)
    except InputError as error:
        if job.config is None or " --" not in str(error):
            raise
        raise InputError(
            f"{error}. `accel run` reads one variable per line; for options use `accel fit`"
        ) from error


def _samples(job: Job) -> Samples:
    table = open_table(job.table, job.reading)
    roles = Roles.choose(table, job.target, job.columns, job.categorical)
    return Samples(
        table,
        roles,
        job.reading.gaps,
        drop_missing=job.drop_missing,
        keep_totals=job.keep_totals,
        classify=choices.classifies(job.model, job.options, table, roles),
        takes_gaps=MODELS[job.model].takes_gaps,
        degree=1 if job.options.get("degree") == "auto" else job.options.get("degree", 1),
        interactions="interactions" in job.options,
    )


def _fit(
    job: Job,
    outputs: Outputs,
    model: Any,
    samples: Samples,
    arrays: tuple[np.ndarray, np.ndarray] | None,
    client: Any,
    animation: Path | None,
) -> None:
    style: dict[str, Any] = {"names": samples.names, "target": samples.recipe.target}
    watched = _watched(job, outputs)
    if watched:
        from accel.plots.descent import watch_descent

        if arrays is None:
            click.echo("The descent that is shown runs on a sample; the result does not.", err=True)
        watch_descent(
            model,
            *(arrays or samples.sample()),
            **style,
            precision=outputs.precision,
            animate=animation,
            show=bool(outputs.show),
            block=False,  # the files are written, and the result printed, before any wait
            on_frame=None if outputs.trace is False else _print_step,
        )
        if arrays is not None:
            return
    X, y = arrays or (Stream(samples.pieces, client=client), None)
    if outputs.trace and not watched:
        from accel.models.linear.replay import record_descent

        for step, loss, so_far in record_descent(model, X, y):
            _print_step(step, loss, so_far.equation(outputs.precision, **style))
    else:
        model.fit(X, y)


def _print_step(step: int, loss: float, equation: str) -> None:
    click.echo(f"step {step:>6,}  loss {loss:<12.6g} {equation}", err=True)
