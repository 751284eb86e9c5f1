"""Which format, and which encoding, a client wants."""

from functools import lru_cache
from typing import Literal

Format = Literal["json", "prometheus", "openmetrics"]

CONTENT_TYPES: dict[Format, str] = {
    "json": "application/json",
    "prometheus": "text/plain; version=0.0.4; charset=utf-8",
    "openmetrics": "application/openmetrics-text; version=1.0.0; charset=utf-8",
}
_BY_MEDIA_TYPE = {content_type.partition(";")[0]: name for name, content_type in CONTENT_TYPES.items()}


def _preferences(header: str) -> list[str]:
    """The acceptable values of a header such as `a;q=0.5, b`, best first."""
    weighted = []
    for item in header.lower().split(","):
        value, *parameters = (part.strip() for part in item.split(";"))
        try:
            weight = next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
        except ValueError:
            continue
        if weight > 0:
            weighted.append((weight, value))
    return [value for _, value in sorted(weighted, key=lambda each: -each[0])]


@lru_cache(maxsize=64)
def by_accept(accept: str) -> Format | None:
    """The best type that the client names. A wildcard names none."""
    return next((_BY_MEDIA_TYPE[value] for value in _preferences(accept) if value in _BY_MEDIA_TYPE), None)


@lru_cache(maxsize=16)
def takes_gzip(accept_encoding: str) -> bool:
    return "gzip" in _preferences(accept_encoding)
