"""The docs' examples run, their links lead somewhere, and every public name is in them."""

import re
from pathlib import Path

import pytest

import accel

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples" / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in text_of(p)], ids=lambda p: p.name
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in re.findall(r"^```python\n(.*?)^```", text_of(page), re.S | re.M):
        exec(compile(example, page.name, "exec"), names)


@each_page
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)[^)]*\)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", ["", "features", "models", "plots", "data"])
def test_public_names_load_and_are_documented(package):
    module, manual = getattr(accel, package) if package else accel, "".join(map(text_of, PAGES))
    assert all(getattr(module, name) is not None for name in module.__all__)
    assert [name for name in module.__all__ if name not in manual] == []
