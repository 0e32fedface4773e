"""The study as one self-contained HTML page, with each figure also in a file of its own."""

import base64
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from accel import __version__
from accel._background import as_ink
from accel.core.files import replacing
from accel.extraction import MOMENTS
from accel.features import deskew
from accel.plots import digits, scores
from accel.study import Study

PAGE = "report.html"
MAX_SHOWN = 26  # classes, in a figure that gives each its own row or panel
_DPI = 144
_NAMES = {
    "naive_bayes_classic": "naive Bayes, classic",
    "naive_bayes": "naive Bayes",
    "hog": "HOG",
    "pca": "PCA",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 }
h2 { margin: 2.5rem 0 0; padding-top: 1rem; border-top: 1px solid #d9dde2 }
p { margin: .4rem 0 1rem; color: #465060 }
a { color: #0060a0 }
nav a { margin-right: 1rem; white-space: nowrap; display: inline-block }
img { display: block; max-width: 100%; height: auto; margin: auto }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #d9dde2 }
th:first-child { text-align: left }
thead th { color: #465060; font-weight: 400; border-bottom: 2px solid #1c2430 }
@media print { section { break-inside: avoid } nav { display: none } }
"""


class _Section(NamedTuple):
    name: str  # of its anchor and its file
    title: str
    text: str
    figure: Figure
    table: str = ""


def write_report(study: Study, directory: str | os.PathLike[str]) -> Path:
    """Write `report.html`, which needs no other file, and each figure as a PNG beside it.

    Parameters
    ----------
    study : Study
        From `accel.study.run_study`.
    directory : path
        It is made if need be. A failure leaves an earlier report whole.

    Returns
    -------
    Path
        That of the page.

    Examples
    --------
    >>> from accel.data import Dataset
    >>> from accel.digits import drawn_digits
    >>> from accel.report import write_report
    >>> from accel.study import run_study
    >>> study = run_study(Dataset(*drawn_digits(2), *drawn_digits(2, random_state=1)))
    >>> write_report(study, "report").name
    'report.html'
    """
    files, parts, links = {}, [], []
    for section in (*_feature_sections(study), *_model_sections(study)):
        picture = files[f"{section.name}.png"] = _png(section.figure)
        parts.append(_html(section, picture))
        links.append(f'<a href="#{section.name}">{section.title}</a>')
    files[PAGE] = _page(study, " ".join(links), "\n".join(parts)).encode(errors="replace")
    folder = Path(directory)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file takes its place until all are written
        for name, content in files.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(content)
    return folder / PAGE


def _feature_sections(study: Study) -> Iterator[_Section]:
    data, shown = study.data, study.classes[:MAX_SHOWN]
    limit = f" Only the first {MAX_SHOWN} classes are shown." * (len(shown) < len(study.classes))
    some = np.isin(data.train_labels, np.unique(data.train_labels)[:MAX_SHOWN])
    yield _Section(
        "samples",
        "Samples",
        f"The first training images of each class.{limit}",
        digits.plot_samples(data.train_images[some], data.train_labels[some]),
    )
    firsts = np.unique(data.test_labels, return_index=True)[1][:10]
    examples = deskew(as_ink(data.test_images[firsts]))
    yield _Section(
        "shape",
        "Contours and enclosed area",
        "Test images after deskewing. Arc length is that of the longest outer contour, through the "
        "middles of its pixels. Strokes and holes of one pixel do not count as contours.",
        digits.plot_shape(examples),
    )
    options = study.hog_options
    yield _Section(
        "hog",
        "HOG",
        "Each cell shows the directions of the edges in it. The longer a line, the larger its "
        "share of the cell's gradient; the darker the glyph, the more gradient the cell has.",
        digits.plot_hog(examples, options["orientations"], options["pixels_per_cell"]),
    )
    yield from _histogram_sections(study, limit)
    yield _Section(
        "information-gain",
        "Information gain",
        "How much naive Bayes learns about each class from one feature alone. With classes of "
        "equal size, 1 is perfect and 0 is chance. "
        f"A class that is never predicted gets 0.{limit}",
        scores.plot_information_gain(
            {_name(name): gain[: len(shown)] for name, gain in study.information_gain.items()},
            shown,
        ),
    )


def _histogram_sections(study: Study, limit: str) -> Iterator[_Section]:
    labels = study.data.test_labels
    some = np.isin(labels, np.unique(labels)[:MAX_SHOWN])
    values, labels = {name: x[some] for name, x in study.features.items()}, labels[some]
    shape = {_name(name): x for name, x in values.items() if x.ndim == 1}
    moments = {f"η{p}{q}": x for (p, q), x in zip(MOMENTS, values["moments"].T, strict=True)}
    best = _most_telling(values["hog"], labels)[:4]
    hog = {f"HOG value {k}": values["hog"][:, k] for k in best}
    for name, title, text, features in (
        ("shape", "Shape", "The three shape features of the test images", shape),
        ("moments", "Moments", "Normalised moments, by the powers of row and column", moments),
        ("hog", "HOG", f"Of {values['hog'].shape[1]:,} values, those that tell most", hog),
    ):
        yield _Section(
            f"{name}-histograms",
            f"{title} by class",
            f"{text}. Each histogram is scaled to its own peak.{limit}",
            scores.plot_histograms(features, labels),
        )


def _most_telling(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Columns, by the share of their variance that lies between the classes."""
    means = np.stack([table[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.argsort(-means.var(axis=0) / (table.var(axis=0) + 1e-12), kind="stable")


def _model_sections(study: Study) -> Iterator[_Section]:
    models = {_name(name): outcome for name, outcome in study.models.items()}
    totals = next(iter(models.values())).confusion.sum(axis=1)
    by_class = [
        [label, f"{total:,}", *(f"{m.confusion[k, k] / total:.1%}" for m in models.values())]
        for k, (label, total) in enumerate(zip(study.classes, totals, strict=True))
        if total
    ]
    yield _Section(
        "confusion",
        "Confusion",
        "Counts of test images. The table gives the share of each class that was recognised.",
        scores.plot_confusion({name: m.confusion for name, m in models.items()}, study.classes),
        _table(["class", "test images", *models], by_class),
    )
    drawn = {name: m.subsampling for name, m in models.items() if m.subsampling}
    first = next(iter(drawn.values()))
    yield _Section(
        "subsampling",
        "Sub-sampling",
        f"Scores over {first.draws:,} random sets of {first.size:,} test images, each drawn "
        "without replacement. Boxes span the quartiles, whiskers the extremes; a dot is the mean.",
        scores.plot_subsampling(
            {name: x.accuracy for name, x in drawn.items()},
            {name: x.certainty for name, x in drawn.items() if x.certainty},
        ),
    )
    best, data = study.models["normal_equation"], study.data
    yield _Section(
        "mistakes",
        "Confident mistakes",
        "Where the normal equation was most sure and wrong: true → predicted class. Below each are "
        "its place in the test set and the lead of the winning score over the next.",
        digits.plot_mistakes(data.test_images, data.test_labels, best.predicted, best.margin),
    )
    yield _Section(
        "time",
        "Time per stage",
        "Wall time of this run. On a first run it includes compiling.",
        scores.plot_stage_times({_name(name): x for name, x in study.seconds.items()}),
    )


def _name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # One warning for each character that the font lacks; the page's table has the names whole.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="png", dpi=_DPI)
    return file.getvalue()


def _html(section: _Section, picture: bytes) -> str:
    width, height = (round(96 * inches) for inches in section.figure.get_size_inches())
    source = "data:image/png;base64," + base64.b64encode(picture).decode()
    return (
        f'<section id="{section.name}"><h2>{section.title}</h2>\n<p>{escape(section.text)}</p>\n'
        f'<img alt="{section.title}" width="{width}" height="{height}" src="{source}">\n'
        f"{section.table}</section>"
    )


def _table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cells(tag: str, values: Iterable[Any]) -> str:
        return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)

    body = "\n".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
    top = f"<thead><tr>{cells('th', head)}</tr></thead>"
    return f'<div class="table"><table>{top}\n<tbody>{body}</tbody></table></div>'


def _page(study: Study, links: str, sections: str) -> str:
    data, rows = study.data, []
    for name, m in study.models.items():
        certainty = "–" if m.certainty is None else f"{m.certainty:.2%}"
        mistakes = f"{m.confusion.sum() - m.confusion.trace():,}"
        interval = "{:.2%} to {:.2%}".format(*m.accuracy_interval)
        rows.append([_name(name), f"{m.accuracy:.2%}", interval, mistakes, certainty])
    height, width = data.train_images.shape[1:]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>accel: recognition study</title>
<link rel="icon" href="data:,">
<style>{_STYLE}</style>
</head>
<body>
<h1>Recognition study</h1>
<p>{len(data.train_images):,} training and {len(data.test_images):,} test images of
{height} × {width} pixels, in {len(study.classes):,} classes.
accel {__version__}, {escape(study.backend)} on {escape(study.device)}.</p>
{_table(["model", "test accuracy", "95% interval", "mistakes", "certainty"], rows)}
<p>Classic naive Bayes uses arc length, enclosed area, contour count, HOG and moments. The other
models use direction histograms; the normal equation and gradient descent add quadratic terms.
Certainty is the mean probability that naive Bayes gives to the true class.</p>
<nav>{links}</nav>
{sections}
</body>
</html>
"""
