"""Redraw the gallery's pictures by running the code on its page."""

import contextlib
import re
from pathlib import Path

from PIL import Image

FOLDER = Path(__file__).resolve().parent

if __name__ == "__main__":
    page = (FOLDER / "index.md").read_text(encoding="utf-8")
    with contextlib.chdir(FOLDER):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), {})
    for path in FOLDER.glob("*.png"):  # a palette makes the files smaller
        Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)
