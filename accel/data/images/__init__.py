"""Image files: finding them in folders, and reading their pixels."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from accel._errors import InputError
from accel.backends import spans_of
from accel.data.images._deep_colour import is_deep, low_byte_tiles

FilePath = str | os.PathLike[str]
MNIST_SHAPE = (28, 28)

# Raster formats only: Pillow would hand a PostScript file to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|jp2|avif)", re.I)
_LUMA = np.array([0.299, 0.587, 0.114], "float32")
_STRIP_PIXELS = 1 << 18
_EXIF_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MIN_LEVELS = 64  # that the high bytes of a deep file must reach, where only they can be read


def read_image(path: FilePath) -> np.ndarray:
    """Read the pixels of an image file, turned as its EXIF data says.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    ndarray
        `(height, width)` for grey, `(height, width, 3)` for colour and `(height, width, 4)` for
        anything with transparency. The type is uint8, unless the file holds deeper values.

    Examples
    --------
    >>> from PIL import Image
    >>> from accel.data import read_image
    >>> Image.new("RGB", (40, 30), "white").save("page.png")
    >>> read_image("page.png").shape
    (30, 40, 3)
    """
    with open(path, "rb") as file:
        try:
            pixels = _decoded(path, file)
        except (InputError, MemoryError):
            raise
        except Image.UnidentifiedImageError as error:
            raise InputError(
                f"{path} is not an image, or is damaged; need one of {', '.join(_FORMATS)}"
            ) from error
        except Image.DecompressionBombError as error:
            raise InputError(f"{path} is too large; crop it or scale it down. {error}") from error
        except Exception as error:  # each decoder has its own kinds
            raise InputError(f"{path} is a damaged image ({error}); replace it") from error
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{path} holds NaN or infinity; need finite pixels")
    return pixels


def _decoded(path: FilePath, file: IO[bytes]) -> np.ndarray:
    with Image.open(file, formats=_FORMATS) as image:
        tiles = list(image.tile)
        pixels = _pixels(_upright(image))
    if pixels.dtype != "uint8" or not tiles or not is_deep(tiles[0]):
        return pixels
    if low_tiles := low_byte_tiles(tiles):
        with Image.open(file, formats=_FORMATS) as image:
            image.tile = low_tiles
            return pixels.astype("uint16") << 8 | _pixels(_upright(image))
    if pixels[..., :3].max() < _MIN_LEVELS:
        raise InputError(
            f"{path} has more than 8 bits to a channel and uses only the lower ones, which cannot "
            "be read from this kind of file; save it as a 16-bit grey or RGB PNG"
        )
    return pixels


def _upright(image: Image.Image) -> Image.Image:
    """Unlike Pillow's `exif_transpose`, this does not write the tags again, which fails if any
    one of them has the wrong type."""
    image.load()  # a TIFF turns itself, and drops the tag
    turn = _EXIF_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # converting these would clip them at 255
        deep = np.asarray(image)
        return deep.astype(deep.dtype.newbyteorder("="), copy=False)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    width, height = image.size
    if width * height <= _STRIP_PIXELS:
        return np.asarray(image)
    pixels = np.empty((height, width) if mode == "L" else (height, width, len(mode)), "uint8")
    for rows in _strips(height, width):
        pixels[rows] = image.crop((0, rows.start, width, rows.stop))
    return pixels


def _strips(height: int, width: int) -> list[slice]:
    """Pillow copies pixels twice on their way to NumPy, which is quick only within the cache."""
    return spans_of(height, max(_STRIP_PIXELS // width, 1))


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """One value a pixel, from any result of `read_image`: the brightness, or for ink on a
    transparent ground, whatever its colour, the opacity."""
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype == "uint8":
        strips = _strips(*pixels.shape[:2])
        grey = np.concatenate([Image.fromarray(pixels[rows]).convert("L") for rows in strips])
    else:
        grey = pixels[..., :3] @ _LUMA
    return grey if pixels.shape[2] == 3 else _without_transparency(grey, pixels[..., 3])


def _without_transparency(grey: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.min() == alpha.max():
        return grey if alpha.max() else alpha
    solid = alpha > alpha.max() / 2
    shown = grey[solid].astype("float32")
    box = np.count_nonzero(solid.any(axis=0)) * np.count_nonzero(solid.any(axis=1))
    if shown.size < 0.75 * box or np.ptp(shown) <= 0.15 * shown.max():
        return alpha
    # What shows is a card with something drawn on it: let the card fill the picture.
    return np.where(solid, grey, np.median(shown).astype(grey.dtype))


def image_files(folder: FilePath) -> list[Path]:
    """The images in a folder and below it, with 2.png before 10.png. Warns of other files."""
    images, others = list_files(folder)
    warn_skipped(others)
    if not images:
        raise InputError(f"{folder} holds no image files (such as .png or .jpg)")
    return images


def list_files(folder: FilePath) -> tuple[list[Path], list[Path]]:
    """The images in a folder and below it, and the hidden or other entries that are not."""
    images: list[Path] = []
    others: list[Path] = []
    for path, is_file in _walk(Path(folder), ()):
        wanted = is_file and not is_hidden(path) and _SUFFIX.fullmatch(path.suffix)
        (images if wanted else others).append(path)
    return images, others


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, bool]]:
    """Each entry, and whether it is a file."""
    above = (*above, folder.resolve())  # a link may lead back up
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name)):
        path = folder / entry.name
        if entry.is_file(follow_symlinks=False):  # known from the listing, with no call to the disk
            yield path, True
        elif path.is_dir() and not is_hidden(path) and path.resolve() not in above:
            yield from _walk(path, above)
        else:
            yield path, path.is_file()


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], name


def printable(name: FilePath) -> str:
    """A file's name as text that can be written anywhere, even if it is not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def warn_skipped(paths: Sequence[Path]) -> None:
    warn_about(paths, "skipped as hidden or not an image")


def warn_about(paths: Sequence[Path], what: str) -> None:
    if paths:
        more = f" and {len(paths) - 3:,} more" * (len(paths) > 3)
        warnings.warn(f"{what}: {', '.join(map(printable, paths[:3]))}{more}", stacklevel=3)
