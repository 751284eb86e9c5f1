"""Who may read, and who may use the admin routes."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from aiohttp import web

from sandbox_exporter.credentials import ADMIN_TOKEN, EXECD_TOKEN, READ_TOKEN
from sandbox_exporter.errors import UserError
from sandbox_exporter.hosts import is_loopback
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.tokens import Token, digest_of

if TYPE_CHECKING:
    from sandbox_exporter.web.web_config import WebConfig

EXECD_HEADER = "X-EXECD-ACCESS-TOKEN"


def _presented(request: web.BaseRequest) -> list[bytes]:
    """The digest of each token in the request."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    tokens = (request.headers.get(EXECD_HEADER), scheme.lower() == "bearer" and bearer.strip())
    return [digest_of(token) for token in tokens if token]


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d*$", "", host_header).strip("[]"))


class Access:
    def __init__(
        self, environ: Mapping[str, str], web_config: "WebConfig | None", *, loopback: bool, allow_anonymous: bool
    ) -> None:
        self._admin, self._read = Token(environ, ADMIN_TOKEN), Token(environ, READ_TOKEN)
        if not self._read.is_set:
            self._read = Token(environ, EXECD_TOKEN)
        self._users = web_config if web_config and web_config.has_users else None
        self._needs_credential = bool(self._read.is_set or self._users or (self._admin.is_set and not allow_anonymous))
        guarded = self._needs_credential or bool(web_config and web_config.authenticates)
        if not (loopback or guarded or allow_anonymous):
            raise UserError(
                f"refusing to listen beyond loopback with no credential; set {READ_TOKEN}, give users or client "
                "certificates in --web.config.file, or pass --web.allow-anonymous"
            )
        if self._admin.is_set and self._admin.current == self._read.current:
            raise UserError(f"{ADMIN_TOKEN} equals the token for reading, which must not be able to delete; change one")
        self._checks_host = not (guarded or allow_anonymous)

    def admits_reader(self, request: web.BaseRequest) -> bool:
        """False where only `require_password` can still let it in."""
        if self._needs_credential:
            return any(self._read.accepts(each) or self._admin.accepts(each) for each in _presented(request))
        # A page from another site can point its own name at 127.0.0.1, but then that name is what it sends.
        if self._checks_host and not _names_loopback(request.headers.get("Host", "localhost")):
            raise Refusal(403, f"only localhost is served with no credential; set {READ_TOKEN} to use another name")
        return True

    async def require_password(self, request: web.BaseRequest) -> None:
        if not (self._users and await self._users.accepts(request.headers.get("Authorization", ""))):
            raise self._unauthorized()

    def require_admin(self, request: web.BaseRequest) -> None:
        if not self._admin.is_set:
            raise Refusal(403, f"the admin routes are off; start the exporter with {ADMIN_TOKEN} set")
        # After a change of their files the two could be equal, and every reader must not then be able to delete.
        if not any(self._admin.accepts(each) and not self._read.accepts(each) for each in _presented(request)):
            raise Refusal(403, f"this route needs {ADMIN_TOKEN}") if self._needs_credential else self._unauthorized()

    def reread_tokens(self) -> None:
        self._read.reread()
        self._admin.reread()

    def _unauthorized(self) -> Refusal:
        challenge = f'{"Basic" if self._users else "Bearer"} realm="sandbox-exporter"'
        message = f"a missing or wrong token: send Authorization: Bearer, or {EXECD_HEADER}"
        return Refusal(401, message, {"WWW-Authenticate": challenge})
