"""What the sender of a request has been granted."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from aiohttp import web

from sandbox_exporter.query.caller import EVERYONE, Caller

T = TypeVar("T")


class Grant(NamedTuple):
    role: Literal["anonymous", "read", "annotate", "admin", "node"]
    caller: Caller = EVERYONE
    name: str = ""  # of its token


GRANT = web.RequestKey("grant", Grant)
PerRequest = Callable[[web.Request], T]


def per_request(make: Callable[[Caller], T]) -> PerRequest[T]:
    """Routes get their queries only in this way, so that none can forget whose request it answers."""
    return lambda request: make(request[GRANT].caller)
