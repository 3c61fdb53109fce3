"""Sphinx builds the README and this folder into a site: `make docs`."""

project = "ppo_jax"
extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/index.rst"]
html_theme = "furo"
html_title = "ppo_jax"
html_show_copyright = False
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
nitpicky = True
