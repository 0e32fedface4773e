"""`accel mnist`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from accel.cli._shared import on_backend, print_json

if TYPE_CHECKING:
    from accel.digits import DigitClassifier
    from accel.study import Study

_SMALL_FOLDER = 50_000  # images: up to here, the test images are worth learning from too


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Use this folder in place of MNIST: IDX files, or one folder of images for each class.",
)
@click.option(
    "--report",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write an HTML report and its figures into this folder.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Store a model for `accel predict` in this file.",
)
@click.option("--best", is_flag=True, help="Add the kernel model: slower, and the most accurate.")
@on_backend
def mnist(
    data: Path | None, report: Path | None, save: Path | None, best: bool, as_json: bool
) -> None:
    """Extract the features of every digit, then train and test four classifiers."""
    import accel
    from accel.core.files import replacing
    from accel.study import run_study

    def announce(stage: str) -> None:
        click.echo(f"{stage} ...", err=True)

    if data is None:
        read = accel.load_mnist
    else:
        from accel.data.folders import load_dataset

        read = partial(load_dataset, data)
    if report is not None:
        _require_writable(report)
    with ExitStack() as stack:
        if report is not None and save is not None and report.resolve() == save.parent.resolve():
            report.mkdir(parents=True, exist_ok=True)
        draft = None if save is None else stack.enter_context(replacing(save))
        study = run_study(read, announce, best=best)
        if draft is not None:
            announce("save")
            model, learnt_from = _to_save(study, data)
            accel.save(model, draft)
    if as_json:
        print_json(study.summary())
    else:
        _print_tables(study)
    if save is not None:
        name = "kernel" if best else "normal_equation"
        click.echo(f"Saved the {name} model, fitted to {learnt_from}, to {save}", err=True)
    if report is not None:
        from accel.report import write_report

        announce("report")
        click.echo(f"Wrote {write_report(study, report)}", err=True)


def _to_save(study: "Study", folder: Path | None) -> tuple["DigitClassifier", str]:
    """The model, and in words what it has learnt from."""
    import numpy as np

    from accel.data.folders import holds_idx
    from accel.digits import DigitClassifier
    from accel.digits.training import digit_reader

    data = study.data
    if folder is None:
        return study.kernel or digit_reader(*data[:2], "quadratic"), "MNIST and drawn digits"
    if holds_idx(folder) or study.images > _SMALL_FOLDER:
        return study.classifier, f"the {len(data.train_images):,} training images"
    model = DigitClassifier(**(study.kernel.get_params() if study.kernel else {}))
    model.fit(np.concatenate(data[::2]), np.concatenate(data[1::2]))
    return model, f"all {study.images:,} images"


def _require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written, without making it."""
    from tempfile import TemporaryFile

    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot be written ({error.strerror})", str(folder)) from error


def _print_tables(study: "Study") -> None:
    click.echo(f"{study.images:,} images; backend {study.backend} on {study.device}\n")
    for stage, seconds in (study.seconds | {"total": sum(study.seconds.values())}).items():
        click.echo(f"{stage:<20}{seconds:8.3f} s")
    click.echo(f"\n{'':<20}{'accuracy':>10}{'95% interval':>20}{'mistakes':>10}{'certainty':>11}")
    for name, outcome in study.models.items():
        mistakes = outcome.confusion.sum() - outcome.confusion.trace()
        interval = "{:.2%} to {:.2%}".format(*outcome.accuracy_interval)
        sure = "" if outcome.certainty is None else f"{outcome.certainty:11.2%}"
        click.echo(f"{name:<20}{outcome.accuracy:10.2%}{interval:>20}{mistakes:10,}{sure}")
    recipe = f"; the kernel model has the {study.kernel.recipe} recipe" if study.kernel else ""
    click.echo(f"\nTested on {len(study.data.test_images):,} images{recipe}.")
