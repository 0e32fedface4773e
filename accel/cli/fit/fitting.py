"""The work of `accel fit` and `accel run`: check the request, read, fit, draw, save, report."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import numpy as np

from accel._errors import InputError
from accel.cli._shared import print_json
from accel.cli._table_options import given, refuse_overwriting
from accel.cli.fit import choices, results
from accel.cli.fit.influence import influence_of
from accel.cli.fit.job import Data, Job, Outputs
from accel.cli.fit.report import report
from accel.cli.fit.specs import MODELS
from accel.core.files import replacing
from accel.models import Stream
from accel.tables.files import open_table
from accel.tables.roles import Roles
from accel.tables.samples import Samples

_MANY_ROWS = 500_000
_QUICK_INFLUENCE = 20_000_000  # rows times terms squared: more is measured only for --diagnostics
_INFLUENTIAL = 1  # Cook's distance: the fit moves to about the edge of its 50% confidence region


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
        streams = job.streams and not outputs.diagnostics
        streamed = streams and (samples.large or many or client is not None)
        if samples.large and not streamed:
            click.echo("This fit cannot stream: the columns in use are held in memory.", err=True)
        data = None if streamed else Data.of(samples)
        result = results.of_table(job, samples)
        shown = outputs.show and not job.descends  # a descent has had its window
        if job.by is not None and data:
            from accel.cli.fit.groups import fit_groups

            result |= {"by": job.by, "groups": fit_groups(job, samples, data, outputs.precision)}
        else:
            model = choices.build(job, samples)
            result |= _fit(job, outputs, model, samples, data, client, drafts.get("animate"))
            result |= results.of_fit(job, model, samples, data, outputs.precision)
            if job.model == "linear":
                result |= _diagnose(model, samples, data, drafts.get("diagnostics"))
        if outputs.plot or shown:
            from accel.plots import display
            from accel.plots.regression import plot_encoded

            X, y = data[:2] if data else samples.sample()
            figure = plot_encoded(model, samples.recipe, X, y, **samples.recipe.equation_style())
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


def _diagnose(
    model: Any, samples: Samples, data: Data | None, picture: Path | None
) -> dict[str, Any]:
    """The rows that move the fit on their own."""
    slow = samples.count > _MANY_ROWS or samples.count * model.coef_.size**2 > _QUICK_INFLUENCE
    if slow and not picture:
        return {}
    data = data or Data.of(samples)
    if (influence := influence_of(model, data)) is None:
        if picture:
            raise InputError("--diagnostics needs a fit with errors: no penalty, and some noise")
        return {}
    places, distance = samples.places(), influence.distance

    def title(row: int) -> str:
        return samples.table.row_title(places[row])

    if picture:
        from accel.plots import display
        from accel.plots._diagnostics import plot_diagnostics

        target = samples.recipe.label(samples.recipe.target)
        display.save(plot_diagnostics(*influence, target, title), picture)
    rows = sorted(np.flatnonzero(distance > _INFLUENTIAL).tolist(), key=lambda row: -distance[row])
    return {"influential": [{"row": title(k), "cooks_distance": distance[k]} for k in rows]}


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
        raise InputError(
            f"--scheduler fits {streaming} models, without --batch-size, --bins, --by or a "
            "--cv that refits"
        )
    if outputs.diagnostics and (job.model != "linear" or job.scheduler):
        raise InputError("--diagnostics is for the linear model, without --scheduler")
    if job.by is not None:
        for name in [*outputs.files, *given({"show": outputs.show, "trace": outputs.trace})]:
            raise InputError(
                f"--{name} takes one model, and --by makes many. For one model with a line for "
                f"each group, replace --by with --categorical {job.by!r} --interactions"
            )
    if job.weights and job.descends and (outputs.animate or outputs.show or outputs.trace):
        raise InputError("--weights cannot go with a descent that is shown, animated or traced")
    if outputs.animate and outputs.animate.suffix.lower() != ".gif":
        raise InputError(f"--animate writes a GIF; end the name {outputs.animate} in .gif")
    refuse_overwriting([job.table, *filter(None, [job.config])], **outputs.files)
    if outputs.plot or outputs.show or outputs.diagnostics:
        from accel.plots import display

        for picture in filter(None, [outputs.plot, outputs.diagnostics]):
            display.check_format(picture)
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
    roles = Roles.choose(
        table, job.target, job.columns, job.categorical, job.log, job.weights, job.by
    )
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
    data: Data | None,
    client: Any,
    animation: Path | None,
) -> dict[str, Any]:
    style = samples.recipe.equation_style()
    watched = _watched(job, outputs)
    if watched:
        from accel.plots.descent import watch_descent

        if data is None:
            click.echo("The descent that is shown runs on a sample; the result does not.", err=True)
        watch_descent(
            model,
            *(data[:2] if data else samples.sample()),
            **style,
            precision=outputs.precision,
            animate=animation,
            show=bool(outputs.show),
            block=False,  # the files are written, and the result printed, before any wait
            on_frame=None if outputs.trace is False else _print_step,
        )
        if data is not None:
            return {}
    rows = data or Stream(samples.pieces, client=client)
    if not outputs.trace or watched:
        return choices.fit(job, model, samples, rows)
    from accel.models.linear.replay import record_descent

    for step, loss, so_far in record_descent(model, *(data[:2] if data else (rows, None))):
        _print_step(step, loss, so_far.equation(outputs.precision, **style))
    return {}


def _print_step(step: int, loss: float, equation: str) -> None:
    click.echo(f"step {step:>6,}  loss {loss:<12.6g} {equation}", err=True)
