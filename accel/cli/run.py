"""`accel run`."""

import json
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from accel._errors import InputError
from accel.cli import _table_options as shared
from accel.cli._shared import on_backend

_KEYS = ("regression_method", "regression_type", "input_file_path", "parameter_precision")


@click.command()
@click.argument("config", type=shared.INPUT, default="config.json")
@shared.descent_options
@shared.output_options
@on_backend
def run(config: Path, **options: Any) -> None:
    """Run the regression that a config.json describes, and show it if there is a display."""
    from accel.cli.fit.fitting import fit_table
    from accel.cli.fit.job import Job, Outputs
    from accel.tables.table import Reading

    settings = _read(config)
    method = _choice(config, settings, "regression_method", "gradient", "normal")
    shape = _choice(config, settings, "regression_type", "linear", "quadratic", "sinusoidal")
    table, precision = _table(config, settings), _precision(config, settings)
    outputs = Outputs.take(options, precision)
    options, model = shared.given(options), "sinusoidal" if shape == "sinusoidal" else "linear"
    if model == "linear":
        options |= {"solver": method, "degree": 2 if shape == "quadratic" else 1}
    if outputs.trace is None:
        outputs = replace(
            outputs, trace=options.get("solver") == "gradient" and not outputs.as_json
        )
    if outputs.show is None and not outputs.as_json:
        from accel.plots.display import has_display

        outputs = replace(outputs, show=has_display())
    fit_table(Job(table, Reading("variables"), model, options, config=config), outputs)


def _read(config: Path) -> dict[str, Any]:
    try:
        text = config.read_text("utf-8-sig")
        # People leave a comma before the closing brace. A space keeps the places in messages.
        text = re.sub(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])', lambda found: found[1] or " ", text)
        settings = json.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{config} is not UTF-8 text; save it as JSON in UTF-8") from None
    except RecursionError:
        raise InputError(f"{config} is nested too deeply; need one flat JSON object") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{config}, line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}"
        ) from None
    except ValueError as error:  # such as a number of thousands of digits
        raise InputError(f"{config} cannot be read: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{config} needs one JSON object, with the keys {', '.join(_KEYS)}")
    for key in sorted(settings.keys() - _KEYS):
        warnings.warn(
            f"{config}: {key!r} is ignored; the keys are {', '.join(_KEYS)}", stacklevel=1
        )
    return settings


def _wrong(config: Path, settings: dict[str, Any], key: str, needed: str) -> InputError:
    found = json.dumps(settings[key], ensure_ascii=False) if key in settings else "missing"
    return InputError(f"{config}: {key} is {found}; need {needed}")


def _choice(config: Path, settings: dict[str, Any], key: str, *allowed: str) -> str:
    value = str(settings.get(key)).strip().lower()
    if value not in allowed:
        raise _wrong(config, settings, key, " or ".join(map(json.dumps, allowed)))
    return value


def _precision(config: Path, settings: dict[str, Any]) -> int:
    value = settings.get("parameter_precision")
    digits = "4" if value is None else str(value).strip().removesuffix(".0")
    if not digits.isdecimal():
        raise _wrong(config, settings, "parameter_precision", "a whole number, 0 or more")
    return int(digits)


def _table(config: Path, settings: dict[str, Any]) -> Path:
    """The path is relative to the configuration's folder, or else to the folder above."""
    name = settings.get("input_file_path")
    if not isinstance(name, str) or not name.strip():
        raise _wrong(config, settings, "input_file_path", "the path of the data file")
    path = Path(name.replace("\\", "/")).expanduser()
    above = Path(os.path.abspath(config)).parent.parent
    places = list(dict.fromkeys([config.parent / path, above / path]))
    for place in places:
        if place.is_file():
            return place
    tried = " or ".join(map(str, places))
    raise InputError(f"{config}: input_file_path is {name!r}, but there is no file {tried}")
