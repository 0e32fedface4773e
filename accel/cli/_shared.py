"""What all commands have in common: backend options, JSON, errors and warnings."""

import functools
import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from accel._errors import InputError


class BadInput(click.ClickException):
    exit_code = 2


def backend_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add `--backend`, `--device` and `--json` (passed on as `as_json`)."""
    options = (
        click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
        click.option(
            "--device",
            metavar="DEVICE",
            help="cpu, cuda or cuda:N [default: $ACCEL_DEVICE, or the backend's GPU].",
        ),
        click.option(
            "--backend",
            metavar="NAME",
            help="numpy, cupy, jax, torch or auto [default: $ACCEL_BACKEND, or numpy].",
        ),
    )
    for option in options:
        function = option(function)
    return function


def chosen_backend(backend: str | None, device: str | None) -> Any:
    """The context in which the options, and failing them the environment, choose the backend."""
    from accel.backends.selection import keep_compiled_programs, use_backend

    name = backend or os.environ.get("ACCEL_BACKEND") or "numpy"
    keep_compiled_programs(name)
    return use_backend(name, device or os.environ.get("ACCEL_DEVICE") or None)


def on_backend(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the backend options, run it on that backend, and report its problems."""

    @functools.wraps(function)
    def run(*, backend: str | None, device: str | None, **options: Any) -> None:
        with _unwinding_when_terminated(), plain_messages(), chosen_backend(backend, device):
            function(**options)

    return backend_options(run)


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """Let SIGTERM end a command as Ctrl-C does, so that it removes its half-written files."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


@contextmanager
def plain_messages() -> Iterator[None]:
    """Bad input exits 2 with one message, and a warning is one line. Any other error is a fault in
    accel, and keeps its traceback."""
    from accel.backends import BackendError

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            yield
        except BrokenPipeError:  # the reader has left; click ends quietly
            raise
        except OSError as error:
            named = error.filename is not None and error.strerror
            raise BadInput(
                f"{error.filename}: {error.strerror}" if named else str(error)
            ) from error
        except (InputError, BackendError) as error:
            raise BadInput(str(error)) from error
        except MemoryError as error:
            raise BadInput(f"out of memory ({error}); use less data or a smaller model") from error
        except (click.ClickException, click.Abort):
            raise
        except Exception as error:
            error.add_note("This is an internal error in accel; please report this traceback.")
            raise


def print_json(result: Any) -> None:
    """Print strict JSON: arrays become lists, and NaN and infinity become null."""
    text = json.dumps(result, default=lambda array: array.tolist())
    click.echo(json.dumps(json.loads(text, parse_constant=lambda _: None)))
