"""The docs' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples" / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


@each([page for page in PAGES if "```python" in text_of(page)])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in re.findall(r"^```python\n(.*?)^```", text_of(page), re.S | re.M):
        exec(compile(example, page.name, "exec"), names)


@each(PAGES)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)[^)]*\)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []
