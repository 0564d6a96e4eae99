"""The package's version, here so that submodules need not import the top-level package."""

__version__ = "0.2.0"
