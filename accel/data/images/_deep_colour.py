"""Colour of 16 bits to a channel, of which Pillow keeps only the high byte.

A file's tiles tell Pillow's decoder how its bytes are laid out. Told the opposite byte order, the
decoder keeps the low byte instead.
"""

import re
import sys
from typing import Any

_DEEP_LAYOUT = re.compile(r"([A-Za-z]+);16([BLN])")


def _layout(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def is_deep(tile: Any) -> bool:
    if tile.codec_name.startswith("ppm"):  # its last argument is the largest value
        return isinstance(tile.args, tuple) and tile.args[-1] > 255
    return _DEEP_LAYOUT.fullmatch(_layout(tile)) is not None


def low_byte_tiles(tiles: list[Any]) -> list[Any] | None:
    """Tiles that decode to the low bytes; None if Pillow has no such layout."""
    deep = _DEEP_LAYOUT.fullmatch(_layout(tiles[0]))
    if deep is None or deep[1] not in ("RGB", "RGBA", "RGBX"):
        return None
    order = sys.byteorder[0].upper() if deep[2] == "N" else deep[2]
    swapped = f"{deep[1]};16{'L' if order == 'B' else 'B'}"
    return [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in tiles
    ]
