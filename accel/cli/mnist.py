"""`accel mnist`."""

from pathlib import Path

import click

from accel.cli._shared import on_backend, print_json


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of IDX files to use in place of MNIST.",
)
@on_backend
def mnist(data: Path | None, as_json: bool) -> None:
    """Extract the features of every digit, then train and test."""
    from accel.study import run_study

    result = run_study(data, lambda stage: click.echo(f"{stage} ...", err=True))
    if as_json:
        print_json(result)
        return
    click.echo(f"{result['images']:,} images; backend {result['backend']} on {result['device']}\n")
    for stage, seconds in result["seconds"].items():
        click.echo(f"{stage:<20}{seconds:7.3f} s")
    click.echo()
    for name, model in result["models"].items():
        click.echo(f"{name:<20}{model['accuracy']:8.2%} correct")
