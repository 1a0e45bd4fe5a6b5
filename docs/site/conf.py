"""Sphinx's settings. `build.py` gathers the pages and runs it."""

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

html_theme = "furo"
html_title = f"seqprob {release}"
html_show_copyright = html_copy_source = False
