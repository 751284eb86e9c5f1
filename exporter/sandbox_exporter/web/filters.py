"""The query parameters of `GET /v1/sandboxes`."""

import contextlib

from aiohttp import web

from sandbox_exporter.model import CAUSES, PHASES, REASONS
from sandbox_exporter.moments import parse_moment
from sandbox_exporter.store.base import FILTERS, Selection
from sandbox_exporter.text import spelt_as_in
from sandbox_exporter.web.answers import Refusal

PARAMETERS = ("team", *FILTERS, "label", "since", "until", "q", "limit", "cursor")
_CHOICES: dict[str, tuple[str, ...]] = {"phase": PHASES, "reason": REASONS, "cause": CAUSES}
_MOST_LABELS = 16


def selection(request: web.Request) -> Selection:
    given = {name: as_text(value) for name, value in request.query.items() if value}
    if "team" in given:
        given["owner"] = given["team"]
    return Selection(
        equal={name: _spelt(name, given[name]) for name in FILTERS if name in given},
        labels=_labels([as_text(each) for each in request.query.getall("label", ()) if each]),
        since=_time("since", given.get("since")),
        until=_time("until", given.get("until")),
        q=given.get("q", ""),
    )


def as_text(given: str) -> str:
    """A URL may hold bytes that are not UTF-8."""
    return given.encode(errors="replace").decode()


def whole_number(request: web.Request, name: str) -> int | None:
    given = request.query.get(name)
    if given and not (given.isascii() and given.isdigit() and len(given) < 20 and 0 < int(given) < 1 << 63):
        raise Refusal(400, f"{name} must be a whole number from 1" + (", as X-Next-Cursor gives" * (name == "cursor")))
    return int(given) if given else None


def _spelt(name: str, given: str) -> str:
    if name not in _CHOICES:
        return given
    if chosen := spelt_as_in(_CHOICES[name], given):
        return chosen
    raise Refusal(400, f"{name} must be one of {', '.join(_CHOICES[name])}")


def _labels(given: list[str]) -> dict[str, str]:
    labels = {key: value for key, sign, value in (each.partition("=") for each in given) if key and sign}
    if len(labels) < len(set(given)) or len(labels) > _MOST_LABELS:
        raise Refusal(400, f"label must be KEY=VALUE, once for each of up to {_MOST_LABELS} keys")
    return labels


def _time(name: str, given: str | None) -> float | None:
    if given is None:
        return None
    with contextlib.suppress(ValueError):
        return parse_moment(given)
    raise Refusal(400, f"{name} must be a time like 2027-01-02T10:00:00Z, Unix seconds, or an age like 90m or 7d")
