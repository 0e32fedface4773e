"""`accel fit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from accel.cli import _table_options as shared
from accel.cli._shared import on_backend
from accel.cli._table_options import COUNT, POSITIVE
from accel.cli.fit.specs import MODELS


def _list_of(kind: click.ParamType) -> Callable[..., tuple[Any, ...] | None]:
    def convert(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
        return None if text is None else tuple(kind(word, param, ctx) for word in text.split(","))

    return convert


def _auto_or(kind: click.ParamType) -> Callable[..., Any]:
    def convert(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
        return text if text in (None, "auto") else kind(text, param, ctx)

    return convert


@click.command()
@click.argument("table", type=shared.INPUT)
@click.option(
    "--model",
    type=click.Choice(list(MODELS)),
    default="linear",
    show_default=True,
    help="mlp and kernel classify if the target is text or is named in --categorical.",
)
@click.option("--target", metavar="COLUMN", help="What to predict [default: the last column].")
@click.option("--columns", multiple=True, metavar="LIST", help="The inputs [default: the rest].")
@click.option(
    "--categorical",
    multiple=True,
    metavar="LIST",
    help="Columns of categories, in text or numbers.",
)
@click.option(
    "--log",
    multiple=True,
    metavar="LIST",
    help="Fit the natural logarithms of these inputs, or of the target.",
)
@click.option("--weights", metavar="COLUMN", help="Each row's weight.")
@click.option(
    "--by",
    metavar="COLUMN",
    help="Make one fit for each of its values. The fits are reported, and not saved or drawn.",
)
@click.option("--drop-missing", is_flag=True, help="Leave out rows with a gap in a column in use.")
@click.option("--keep-totals", is_flag=True, help="Fit rows that look like totals too.")
@shared.reading_options
@click.option(
    "--solver",
    type=click.Choice(["normal", "gradient"]),
    help="The normal equation [default], or gradient descent (linear, logistic).",
)
@click.option(
    "--degree",
    callback=_auto_or(COUNT),
    metavar="N|auto",
    help="The highest power of each input (linear, bayesian).",
)
@click.option("--interactions", is_flag=True, help="Add products of inputs (linear, bayesian).")
@click.option(
    "--no-intercept", is_flag=True, help="Fit no constant term (linear, bayesian, logistic)."
)
@click.option(
    "--alpha",
    callback=_auto_or(click.FloatRange(0)),
    metavar="X|auto",
    help="L2 penalty (linear, mlp, kernel). auto cross-validates it, as kernel does unasked.",
)
@click.option("--centres", type=COUNT, metavar="N", help="More are slower and finer (kernel).")
@click.option("--robust", is_flag=True, help="HC3 errors, for unequal noise (linear).")
@click.option(
    "--cv",
    type=click.IntRange(2, 100),
    metavar="K",
    help="Score on K held-out folds. The normal equation does so unasked, in 5 folds, for up to "
    "1,000 terms; other models fit K more times.",
)
@shared.descent_options
@click.option(
    "--batch-size",
    type=COUNT,
    metavar="N",
    help="Rows in a step (linear with --solver gradient, mlp).",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="For mini-batches, mlp and kernel [default: 0].",
)
@click.option(
    "--C",
    "C",
    type=POSITIVE,
    metavar="X",
    help="Inverse L2 penalty (logistic) [default: no penalty].",
)
@click.option("--components", type=COUNT, metavar="N", help="How many waves (sinusoidal).")
@click.option(
    "--periods", callback=_list_of(POSITIVE), metavar="LIST", help="Known periods (sinusoidal)."
)
@click.option(
    "--trend-degree", type=click.IntRange(0), metavar="N", help="Of the trend (sinusoidal)."
)
@click.option("--min-period", type=POSITIVE, metavar="X", help="The shortest sought (sinusoidal).")
@click.option("--max-period", type=POSITIVE, metavar="X", help="The longest sought (sinusoidal).")
@click.option(
    "--hidden",
    callback=_list_of(COUNT),
    metavar="LIST",
    help="Hidden layer sizes, such as 64,32 (mlp).",
)
@click.option("--activation", type=click.Choice(["relu", "tanh"]), help="Of hidden layers (mlp).")
@click.option(
    "--bins",
    type=click.IntRange(2),
    metavar="N",
    help="Cut each numeric input into at most N bins (naive-bayes).",
)
@click.option(
    "--prior", type=click.Choice(["empirical", "flat"]), help="The classes' prior (naive-bayes)."
)
@click.option("--scheduler", metavar="ADDRESS", help="Fit on the Dask cluster at this address.")
@shared.output_options
@on_backend
def fit(table: Path, model: str, **options: Any) -> None:
    """Fit a model to a table: CSV, other delimited text, a workbook or Parquet.

    A COLUMN is a name or a number from 1. A LIST has commas between its entries, and may hold
    ranges of columns, as in 2-7. An option that does not apply to the model is an error.
    """
    from accel.cli.fit.fitting import fit_table
    from accel.cli.fit.job import Job, Outputs

    reading, outputs = shared.take_reading(options), Outputs.take(options)
    choices = {name: options.pop(name) for name in Job.__dataclass_fields__ if name in options}
    fit_table(Job(table, reading, model, shared.given(options), **choices), outputs)
