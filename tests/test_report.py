"""The report's page and its files."""

import base64
import errno
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from accel.data import Dataset
from accel.report import write_report
from accel.study import run_study

NAMES = ["<b>bold</b>", r"$\no{$", "一", '"a" & b', "4", "5", "6", "7", "8", "9"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_stands_alone_and_names_stay_text(mnist, tmp_path):
    images, labels = mnist.train_images[:400], np.array(NAMES)[mnist.train_labels[:400]]
    study = run_study(Dataset(images[:200], labels[:200], images[200:], labels[200:]))
    page = Page(write_report(study, tmp_path / "new/report"))

    assert set(NAMES) <= set(page.texts)
    assert {f"{m.accuracy:.2%}" for m in study.models.values()} <= set(page.texts)
    assert not {"b", "script"} & {tag for tag, _ in page.tags}
    links = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert all(link.startswith(("data:", "#")) for link in links)

    files = list((tmp_path / "new/report").glob("*.png"))
    inline = [base64.b64decode(a["src"].split(",")[1]) for tag, a in page.tags if tag == "img"]
    assert len(files) == 11
    assert sorted(inline) == sorted(path.read_bytes() for path in files)
    for path in files:
        with Image.open(path) as picture:
            assert np.asarray(picture.convert("L")).std() > 10


def test_a_full_disk_leaves_the_earlier_report_whole(mnist, tmp_path, monkeypatch):
    images, labels = mnist.train_images[:60], mnist.train_labels[:60] % 2
    study = run_study(Dataset(images[:40], labels[:40], images[40:], labels[40:]))
    earlier = dict.fromkeys(["report.html", "samples.png"], b"earlier")
    for name, content in earlier.items():
        (tmp_path / name).write_bytes(content)
    write = Path.write_bytes

    def until_the_page(path, content):
        if path.suffix == ".html":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_the_page)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # drawing is slow
    with pytest.raises(OSError, match="No space"):
        write_report(study, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == earlier
