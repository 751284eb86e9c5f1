"""Tells Prometheus, and people, what each sandbox is getting and using, and why it ended."""

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """The Python API, imported on first use so that the commands do not pay for it."""
    if name in ("Measurement", "UserError", "check", "measure", "snapshot"):
        import importlib

        return getattr(importlib.import_module(f"{__name__}.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
