"""Sphinx settings. The source folder is the repository, so that links may leave `docs/`."""

import re

import click
from docutils import nodes
from sphinx import addnodes
from sphinx.util import logging

import accel
from accel.cli import main

project = "accel"
release = accel.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "docs/index"
UNLISTED = ["README.md", "CHANGELOG.md", "accel/data/digits/CREDIT.md"]  # reached by links only
include_patterns = ["docs/**.md", "examples/README.md", *UNLISTED]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
smartquotes = False  # or --flag would get a dash

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "tuple, BaseException"}
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = "accel"
html_show_copyright = False
html_copy_source = False


def add_navigation(app, page, source):
    """Make a toctree of each list in the index, which so stays plain Markdown."""
    if f"{page}.md" in UNLISTED:
        source[0] = "---\norphan: true\n---\n" + source[0]
    if page == root_doc:
        for section in source[0].split("\n## ")[1:]:
            caption = section.partition("\n")[0]
            links = re.findall(r"^- \[(.+?)\]\((\S+)\.md\)", section, re.M)
            entries = "".join(f"{title} <{target}>\n" for title, target in links)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def add_commands(app, page, source):
    """Append each command's help, as `--help` prints it."""
    if page == "docs/reference/commands":
        group = click.Context(main, info_name="accel", terminal_width=88, **main.context_settings)
        for name in main.list_commands(group):
            command = main.get_command(group, name)
            context = click.Context(command, group, name, **command.context_settings)
            source[0] += f"\n## accel {name}\n\n```text\n{context.get_help()}\n```\n"


def link_public_names(app, doctree):
    """Link a public name in backticks to the reference."""
    targets = {name: f"accel.{name}" for name in ("BackendError", "InputError")}
    targets |= {f"accel.{name}": f"accel.{name}" for name in accel.__all__}
    for package in (accel.models, accel.features, accel.plots):
        targets |= {name: f"{package.__name__}.{name}" for name in package.__all__}
    for node in list(doctree.findall(nodes.literal)):
        outer = (node.parent, node.parent.parent)
        is_linked = any(isinstance(x, nodes.reference | addnodes.pending_xref) for x in outer)
        if not is_linked and (target := targets.get(node.astext())):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            node.replace_self(link)
            link += node


def skip_member(app, what, name, member, skip, options):
    """Fields are listed under Attributes, and the guide covers metadata routing."""
    is_field = not callable(member)
    is_internal = name in ("around", "of", "get_metadata_routing")
    return True if is_field or is_internal else None


def check_exports(app, env):
    """autodoc passes over a name that `dir()` lacks, as it does for a lazy package's errors."""
    for package in (accel.data, accel.evaluation, accel.features, accel.models, accel.plots):
        for name in package.__all__:
            if f"{package.__name__}.{name}" not in env.domains["py"].objects:
                logging.getLogger(__name__).warning(f"{name} is missing from the reference")


def setup(app):
    app.connect("env-check-consistency", check_exports)
    app.connect("source-read", add_navigation)
    app.connect("source-read", add_commands)
    app.connect("doctree-read", link_public_names)
    app.connect("autodoc-skip-member", skip_member)
