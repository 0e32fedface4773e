"""`accel info`."""

import platform

import click

from accel import __version__
from accel.cli._shared import backend_options, chosen_backend, plain_messages, print_json


@click.command()
@backend_options
def info(backend: str | None, device: str | None, as_json: bool) -> None:
    """Show backends, devices and versions, and why one is unavailable."""
    from accel.backends import BackendError, survey

    rows, problem, selected = survey(), None, None
    try:
        with chosen_backend(backend, device) as chosen:
            selected = {"backend": chosen.name, "device": chosen.describe()}
    except BackendError as error:
        problem = error  # the table comes first: it is what helps with this
    if as_json:
        versions = {"accel": __version__, "python": platform.python_version()}
        print_json(versions | {"selected": selected, "backends": rows})
    else:
        click.echo(f"accel {__version__}, Python {platform.python_version()}")
        if selected:
            click.echo(f"selected: {selected['backend']} on {selected['device']}")
        click.echo()
        for row in rows:
            state = "available" if row["available"] else "unavailable"
            name = f"{row['backend']} {row['version'] or ''}"
            click.echo(f"{name:<18}{row['device']:<6}{state}: {row['detail']}")
    if problem:
        with plain_messages():
            raise problem
