"""Options that `fit`, `run` and `predict` share."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel._errors import InputError

if TYPE_CHECKING:
    from accel.tables.table import Reading

Command = Callable[..., None]
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
COUNT = click.IntRange(1)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(function: Command) -> Command:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _separator(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise click.BadParameter(f"{value!r}; need one punctuation mark, 'tab' or 'space'")
    return mark


def _thousands(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value not in (None, ",", ".", "'", " ", "space"):
        raise click.BadParameter(f"{value!r}; need a comma, a point, an apostrophe or 'space'")
    return " " if value == "space" else value


reading_options = together(
    click.option(
        "--layout",
        type=click.Choice(["samples", "variables"]),
        help="What one line holds [default: samples under a header, else the longer side].",
    ),
    click.option("--separator", callback=_separator, help="A character, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--thousands", callback=_thousands, help="The thousands mark: , . ' or 'space'."),
    click.option(
        "--date-format",
        metavar="PATTERN",
        help="A strptime pattern, such as %d/%m/%Y, or NAME=PATTERN for some columns only.",
    ),
    click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1250."),
    click.option(
        "--sheet",
        metavar="NAME",
        help="Of a workbook, or its number [default: the first that is visible and not empty].",
    ),
    click.option(
        "--header-line", type=click.IntRange(0), metavar="N", help="The header's line; 0 for none."
    ),
    click.option(
        "--na-values", multiple=True, metavar="LIST", help="More marks of a gap, such as ? or -999."
    ),
    click.option("--no-default-na", is_flag=True, help="Read NA, N/A, NaN and null as words."),
)

descent_options = together(
    click.option(
        "--learning-rate",
        type=POSITIVE,
        metavar="RATE",
        help="The step size of gradient descent, or of mlp.",
    ),
    click.option("--max-iter", type=COUNT, metavar="N", help="The most steps or epochs."),
    click.option(
        "--textbook",
        is_flag=True,
        help="Descend from zero, with no scaling and no momentum (linear).",
    ),
)

output_options = together(
    click.option(
        "--precision",
        type=click.IntRange(0, 17),
        metavar="N",
        help="Decimals in the equation, or more where rounding would change the curve. Other "
        "numbers have N + 1 digits [default: 4].",
    ),
    click.option(
        "--plot", type=OUTPUT, help="Draw the fit and its band into a PNG, SVG or PDF file."
    ),
    click.option(
        "--diagnostics",
        type=OUTPUT,
        help="Draw the residuals, a Q-Q plot and the most influential rows (linear).",
    ),
    click.option("--animate", type=OUTPUT, help="Save the descent and its loss curve as a GIF."),
    click.option("--show/--no-show", default=None, help="Show the fit or descent in a window."),
    click.option(
        "--trace/--no-trace",
        default=None,
        help="Print the equation as descent improves it. On when that is shown or animated.",
    ),
    click.option("--save", type=OUTPUT, help="Save the model for `accel predict`."),
)


def take_reading(options: dict[str, Any], gaps: Sequence[str] | None = None) -> "Reading":
    """Remove the reading options from `options`. `gaps` stands in for the usual marks."""
    from accel.tables.table import GAPS, Reading

    usual = () if options.pop("no_default_na") else GAPS if gaps is None else gaps
    lists = options.pop("na_values")
    more = [word.strip() for words in lists for word in words.split(",")]
    for words in lists:
        if re.fullmatch(r"-\d+,\d+", words):
            raise InputError(
                f"--na-values={words} could be one number or two; write one with a point, as in "
                f"{words.replace(',', '.')}, or give each its own --na-values"
            )
    said = {name: options.pop(name) for name in ("layout", "separator", "decimal", "header_line")}
    said |= {name: options.pop(name) for name in ("thousands", "date_format", "encoding", "sheet")}
    if said["thousands"] and said["thousands"] == said["decimal"]:
        raise InputError("--thousands and --decimal name the same mark")
    return Reading(**said, gaps=tuple(dict.fromkeys([*usual, *filter(None, more)])))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set. 0 is a value."""
    return {k: v for k, v in options.items() if v is not None and v is not False and v != ()}


def refuse_overwriting(inputs: Sequence[Path], **outputs: Path | None) -> None:
    taken = {f"the input {path}": path for path in inputs}
    for name, path in given(outputs).items():
        for owner, other in taken.items():
            linked = path.is_file() and other.is_file() and path.samefile(other)
            if linked or os.path.realpath(path) == os.path.realpath(other):
                raise InputError(f"{flag(name)} {path} would overwrite {owner}; name another file")
        taken[f"the file of {flag(name)}"] = path
