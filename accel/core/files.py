"""Writing a file so that a failure leaves the earlier one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, with the same suffix, that takes the place of `path` on success.

    Enter it before long work: a place that cannot be written is refused at once.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a folder; name a file", os.fspath(path))
    if target.exists() and not target.is_file():  # a pipe or a device is written, never replaced
        yield Path(path)
        return
    draft = target.with_name(f".accel-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(
            error.errno, f"cannot be written ({error.strerror})", os.fspath(path)
        ) from error
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
