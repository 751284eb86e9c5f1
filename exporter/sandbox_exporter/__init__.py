"""Tells Prometheus, and people, what each sandbox is getting and using, and why it ended."""

__version__ = "0.1.0"
