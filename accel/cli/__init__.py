"""The `accel` command. Each subcommand is the module of its name, and imports its work lazily."""

import atexit
import codecs
import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from accel import __version__
from accel.cli._console import in_ascii

_COMMANDS = ("mnist", "features", "fit", "run", "predict", "compile", "info")
_OBJECTS_PER_COLLECTION = 20_000  # at Python's usual rate, a twentieth of start-up looks for cycles


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # Redirected output has the system's code page on Windows, which may lack ² or π.
        codecs.register_error("accel.in_ascii", in_ascii)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(errors="accel.in_ascii")
        usual = gc.get_threshold()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        try:
            return super().main(*args, **options)
        finally:
            gc.set_threshold(*usual)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"accel.cli.{name}"), name) if name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="accel")
def main() -> None:
    """Classical machine learning and image features on NumPy, CuPy, JAX or PyTorch."""
    threads = os.environ.get("ACCEL_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if threads.isdecimal() and int(threads) and "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", threads)  # read when polars is imported
    atexit.register(gc.freeze)  # or Python ends by searching all that was imported for cycles
