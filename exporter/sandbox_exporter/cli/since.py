"""The value of `--since`."""

import re
import time
from datetime import UTC, datetime

from sandbox_exporter.units import parse_duration

HELP = "an age, as in 7d, or a time, as in 2027-01-02T10:00Z"
_LATEST = 1e10


def parse_since(text: str) -> float:
    """Unix time. A time with no zone is in UTC, as records are."""
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        return float(text)
    try:
        if re.match("[0-9]{4}-", text):
            moment = datetime.fromisoformat(text)
            return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0), _LATEST)
        return max(time.time() - parse_duration(text), 0)
    except ValueError as error:
        raise ValueError(f"{text!r} is not {HELP}") from error
