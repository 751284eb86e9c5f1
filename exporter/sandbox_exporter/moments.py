"""A moment as people give it, in `--since` or a query."""

import re
import time
from datetime import UTC, datetime

from sandbox_exporter.units import parse_duration

HELP = "an age, as in 7d, or a time, as in 2027-01-02T10:00Z"
_LATEST = 1e10


def parse_moment(text: str) -> float:
    """Unix time. A time with no zone is in UTC, as records are."""
    if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text):
        return float(text)
    try:
        if re.match("[0-9]{4}-", text):
            # In a query, a `+` that was not escaped arrives as a space.
            moment = datetime.fromisoformat(re.sub(r"(:[0-9.]+) (?=[0-9:]+$)", r"\1+", text))
            return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0), _LATEST)
        if not text[-1:].isdigit():  # a bare number could be an age or a time
            return max(time.time() - parse_duration(text), 0)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not {HELP}")
