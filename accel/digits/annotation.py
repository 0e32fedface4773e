"""Drawing what was read on the picture that it was read from."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from accel.data.framing import eight_bit
from accel.data.images import to_grey
from accel.digits.reading import Reading

_MIN_HEIGHT = 60  # pixels: smaller writing is enlarged, so that its labels can be read
_MAX_SIDE = 2000  # to which it is enlarged
_SURE, _UNSURE = "#0072b2", "#d55e00"


def annotated(image: np.ndarray, reading: Reading) -> Image.Image:
    """The picture with a box round each character, and above that its guess and confidence."""
    is_colour = image.ndim == 3 and image.shape[2] == 3
    picture = Image.fromarray(eight_bit(image if is_colour else to_grey(image))).convert("RGB")
    if not reading.characters:
        return picture
    boxes = np.array([character.box for character in reading.characters])
    height = np.median(boxes[:, 3] - boxes[:, 1])
    zoom = max(1, int(min(np.ceil(_MIN_HEIGHT / height), _MAX_SIDE / max(picture.size))))
    picture = picture.resize((zoom * picture.width, zoom * picture.height))
    size = max(10, round(zoom * height / 5))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    for character, box in zip(reading.characters, (zoom * boxes).tolist(), strict=True):
        colour = _UNSURE if character.label is None else _SURE
        text = (
            f"{character.guess}{'?' if character.label is None else ''} {character.confidence:.0%}"
        )
        corner = box[0], max(box[1], 1.3 * size)
        draw.rectangle(box, outline=colour, width=max(1, size // 8))
        draw.rectangle(draw.textbbox(corner, text, font, "ld", stroke_width=2), colour)
        draw.text(corner, text, "white", font, "ld")
    return picture
