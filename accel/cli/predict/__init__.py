"""`accel predict`."""

from pathlib import Path
from typing import Any

import click

from accel._errors import InputError
from accel.cli import _table_options as shared
from accel.cli._shared import on_backend


@click.command()
@click.argument("model_file", metavar="MODEL", type=shared.INPUT)
@click.argument(
    "inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(path_type=Path)
)
@click.option("-o", "--output", type=shared.OUTPUT, help="Write to this file (tables).")
@click.option("--probabilities", is_flag=True, help="Add each class's probability (tables).")
@click.option("--interval", is_flag=True, help="Add the ends of a prediction interval (tables).")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Of that interval [default: 0.95].",
)
@click.option("--skip-missing", is_flag=True, help="Give rows with gaps an empty prediction.")
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Under this, a label is (unsure) (images) [default: 0.5].",
)
@click.option(
    "--annotate",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Draw what was read on a copy of each picture, in this folder (images).",
)
@shared.reading_options
@on_backend
def predict(model_file: Path, inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Apply a saved model to a table, or a model of digits to images.

    A table's columns are matched by name, and its predictions are printed as CSV.
    """
    from accel.digits import DigitClassifier
    from accel.storage import is_saved_model, load

    if not is_saved_model(model_file) and inputs[-1].is_file() and is_saved_model(inputs[-1]):
        raise InputError(f"{model_file} is not a model; give the model first, then its inputs")
    model = load(model_file)
    for_images = {name: options.pop(name) for name in ("min_confidence", "annotate")}
    if isinstance(model, DigitClassifier):
        from accel.cli.predict.images import predict_images

        for name in shared.given(options):
            raise InputError(
                f"{shared.flag(name)} is for tables; {model_file} is a model of images"
            )
        predict_images(model, inputs, as_json, **for_images)
        return
    from accel.cli.predict.table import predict_table

    for name in shared.given(for_images):
        raise InputError(f"{shared.flag(name)} is for images; {model_file} is a model of tables")
    if len(inputs) > 1:
        raise InputError(f"{model_file} is a model of tables; give one table, not {len(inputs)}")
    predict_table(model_file, model, inputs[0], as_json, options)
