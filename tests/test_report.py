"""The report's page and its files."""

import base64
from html.parser import HTMLParser

import numpy as np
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
