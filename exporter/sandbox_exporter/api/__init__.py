"""The Python API. The package itself gives all of its names, and these few can also be imported from here."""

from sandbox_exporter.api.local import Measurement, check, measure, snapshot
from sandbox_exporter.errors import UserError

__all__ = ["Measurement", "UserError", "check", "measure", "snapshot"]
