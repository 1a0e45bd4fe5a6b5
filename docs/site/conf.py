"""Sphinx's settings. `build.py` gathers the pages and runs it."""

import inspect

import seqprob

project, release = "seqprob", seqprob.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]

# The pages are GitHub's Markdown, so that they also read well in the repository.
myst_enable_extensions = ["deflist", "dollarmath"]
myst_fence_as_directive = ["math", "mermaid"]
myst_heading_anchors = 4

default_role = "py:obj"  # in a docstring, `a name` is code, and a link if the reference has it
add_module_names = False
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
napoleon_attr_annotations = False

smartquotes = False  # they would turn --flag into a dash
html_theme = "furo"
html_static_path = html_css_files = ["wide.css"]
html_title = f"seqprob {release}"
html_show_copyright = html_copy_source = False


def keep_property_docstring(app, kind, name, value, options, lines):
    """napoleon would take the words before a colon for the property's type."""
    if kind == "property":
        lines[:] = inspect.getdoc(value).splitlines()


def setup(app):
    app.connect("autodoc-process-docstring", keep_property_docstring, priority=600)
