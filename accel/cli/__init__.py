"""The `accel` command. Each subcommand is the module of its name, and imports its work lazily."""

import atexit
import gc
from importlib import import_module

import click

from accel import __version__

_COMMANDS = ("mnist", "features", "fit", "run", "predict", "info")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"accel.cli.{name}"), name) if name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="accel")
def main() -> None:
    """Classical machine learning and image features on NumPy, CuPy or JAX."""
    atexit.register(gc.freeze)  # or Python ends by searching all that was imported for cycles
