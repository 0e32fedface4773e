"""`accel features`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel._errors import InputError
from accel.cli._shared import on_backend, print_json

if TYPE_CHECKING:
    import numpy as np

    from accel.data.stacks import Stack

_ORDINAL = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: .npz or .csv, with named columns, or .npy.",
)
@click.option(
    "--features",
    "names",
    default="shape,moments,hog",
    metavar="LIST",
    help="Any of shape, moments, hu, hog and directions, with commas between.",
)
@click.option("--deskew", is_flag=True, help="Shear each image upright first.")
@click.option(
    "--frame/--no-frame",
    default=True,
    help="Bring image files to MNIST's framing, or keep their pixels. Arrays are never framed.",
)
@click.option("--size", type=click.IntRange(8, 512), default=28, help="The side of that frame.")
@click.option("--orientations", type=click.IntRange(1, 360), default=9, help="HOG's bins.")
@click.option("--cell", type=_ORDINAL, default=4, help="Pixels along the side of a HOG cell.")
@click.option("--block", type=_ORDINAL, default=2, help="Cells along the side of a HOG block.")
@click.option(
    "--block-norm",
    type=click.Choice(["L1", "L1-sqrt", "L2", "L2-Hys"]),
    default="L2-Hys",
    help="How a HOG block is normalised.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster at this address.")
@on_backend
def features(
    source: Path,
    output: Path,
    names: str,
    frame: bool,
    size: int,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write the features of an image, a folder of images, or a .npy or IDX file."""
    from accel.core.files import replacing
    from accel.data.feature_files import Layout, writer_for
    from accel.data.images import printable
    from accel.data.stacks import open_stack
    from accel.extraction import Recipe, rows_by_piece

    write = writer_for(output)
    recipe = Recipe(tuple(name.strip() for name in names.split(",")), **settings)
    stack = open_stack(source, (size, size) if frame else None)
    if output.exists() and any(map(output.samefile, stack.files or [source])):
        raise InputError(f"the output {output} is also the input; name another file")
    layout = Layout(stack.count, recipe.columns(stack.size), recipe.dtype, _row_names(stack))
    step = recipe.piece_rows(stack.size, len(layout.columns))
    pieces = _watched(stack, step, frame)
    with replacing(output) as draft, open(draft, "wb") as file, ExitStack() as cluster:
        if scheduler is None:
            write(file, layout, rows_by_piece(recipe, pieces))
        else:
            from accel.backends.dask.cluster import connect, map_on_cluster

            client = cluster.enter_context(connect(scheduler))
            write(file, layout, map_on_cluster(client, recipe.rows, pieces))
    if as_json:
        sizes = {"images": stack.count, "size": stack.size}
        print_json({"output": printable(output), **sizes, "columns": layout.columns})
    else:
        click.echo(
            f"{printable(output)}: {len(layout.columns):,} features of {stack.count:,} "
            f"image{'s' * (stack.count != 1)} of {stack.size[0]} x {stack.size[1]} pixels"
        )


def _row_names(stack: "Stack") -> dict[str, list[str]]:
    """Each image's file and, where the images lie in subfolders, the subfolder as its label."""
    from accel.data.images import printable

    names = {"input": [printable(path) for path in stack.files]} if stack.files else {}
    if stack.path.is_dir() and any(path.parent != stack.path for path in stack.files):
        folders = ("" if path.parent == stack.path else path.parent.name for path in stack.files)
        names["label"] = [printable(name) for name in folders]
    return names


def _watched(stack: "Stack", step: int, framed: bool) -> Iterator["np.ndarray"]:
    """The pieces, with a progress bar on a terminal, and a warning of pages found blank."""
    from tqdm import tqdm

    from accel.data.images import warn_about

    blank, done = [], 0
    with tqdm(total=stack.count, unit=" images", disable=None, leave=False, delay=1) as progress:
        for images in stack.pieces(step):
            if framed and stack.files:
                blank += [stack.files[done + k] for k, x in enumerate(images) if not x.any()]
            yield images
            done += len(images)
            progress.update(len(images))
    warn_about(blank, "blank, so with features of zero")
