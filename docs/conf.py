import xinit

project = "xinit"
release = xinit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
autodoc_typehints = "none"
myst_heading_anchors = 2
