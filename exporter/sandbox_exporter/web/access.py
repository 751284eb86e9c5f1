"""Who may read, who may write, and who may use the admin routes."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from sandbox_exporter.credentials import ADMIN_TOKEN, EXECD_TOKEN, READ_TOKEN
from sandbox_exporter.errors import UserError
from sandbox_exporter.hosts import is_loopback
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.grants import GRANT, Grant
from sandbox_exporter.web.tokens import Token, digest_of

if TYPE_CHECKING:
    from sandbox_exporter.web.tokens_file import TokensFile
    from sandbox_exporter.web.web_config import WebConfig

EXECD_HEADER = "X-EXECD-ACCESS-TOKEN"
OWNERS_HEADER = "X-Sandbox-Owners"  # from the hub: a JSON list, or null for all
_ANONYMOUS, _READER, _ADMIN = Grant("anonymous"), Grant("read"), Grant("admin", name=ADMIN_TOKEN)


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
        self,
        environ: Mapping[str, str],
        web_config: "WebConfig | None",
        *,
        loopback: bool,
        allow_anonymous: bool,
        tokens_file: "TokensFile | None" = None,
    ) -> None:
        self._admin, self._read = Token(environ, ADMIN_TOKEN), Token(environ, READ_TOKEN)
        if not self._read.is_set:
            self._read = Token(environ, EXECD_TOKEN)
        self._file = tokens_file
        self._hub_key: bytes | None = None
        self._users = web_config if web_config and web_config.has_users else None
        self._has_admin = bool(self._admin.is_set or tokens_file)
        self._needs_credential = bool(self._read.is_set or self._users or (self._has_admin and not allow_anonymous))
        guarded = self._needs_credential or bool(web_config and web_config.authenticates)
        if not (loopback or guarded or allow_anonymous):
            raise UserError(
                f"refusing to listen beyond loopback with no credential; set {READ_TOKEN}, give --web.tokens-file, "
                "give users or client certificates in --web.config.file, or pass --web.allow-anonymous"
            )
        if self._admin.is_set and self._admin.current == self._read.current:
            raise UserError(f"{ADMIN_TOKEN} equals the token for reading, which must not be able to delete; change one")
        self._checks_host = not (guarded or allow_anonymous)
        self._open_to_writes = loopback and not (guarded or self._has_admin)

    def admit_hub(self, key: str) -> None:
        """With this key the hub passes requests on, each with the owners that its own caller may see."""
        self._hub_key = digest_of(key)

    def grant_by_token(self, request: web.BaseRequest) -> Grant | None:
        """None where only `grant_by_password` can still let it in."""
        if grants := [grant for digest in _presented(request) if (grant := self._grant_of(digest, request))]:
            return next((grant for grant in grants if grant.role == "admin"), grants[0])
        if self._needs_credential:
            return None
        # A page from another site can point its own name at 127.0.0.1, but then that name is what it sends.
        if self._checks_host and not _names_loopback(request.headers.get("Host", "localhost")):
            raise Refusal(403, f"only localhost is served with no credential; set {READ_TOKEN} to use another name")
        return _ANONYMOUS

    async def grant_by_password(self, request: web.BaseRequest) -> Grant:
        if not (self._users and await self._users.accepts(request.headers.get("Authorization", ""))):
            raise self._unauthorized()
        return _READER

    def require_admin(self, request: web.BaseRequest) -> None:
        if not self._has_admin:
            raise Refusal(403, f"the admin routes are off; start the exporter with {ADMIN_TOKEN} set")
        self._require(request, ("admin",))

    def require_writer(self, request: web.BaseRequest, *, or_node: bool = False) -> None:
        if not (self._open_to_writes and request[GRANT].role == "anonymous"):
            self._require(request, ("annotate", "admin", "node") if or_node else ("annotate", "admin"))
            return
        # A browser lets another site's page send a form or plain text here without asking us first, but not JSON.
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
        if not _names_loopback(host) or origin not in (None, f"{request.scheme}://{host}"):
            raise Refusal(403, "with no credential, a write from another origin is refused; use a token")
        if request.content_type != "application/json":
            raise Refusal(403, "with no credential, a write needs the header Content-Type: application/json")

    def reread_tokens(self) -> None:
        self._read.reread()
        self._admin.reread()
        if self._file:
            self._file.reread()

    def _grant_of(self, digest: bytes, request: web.BaseRequest) -> Grant | None:
        """The narrowest comes first: after a change of their files, two tokens could be equal."""
        if self._file and (grant := self._file.grants.get(digest)):
            return grant
        if self._read.accepts(digest):
            return _READER
        if self._admin.accepts(digest):
            return _ADMIN
        if digest == self._hub_key:
            owners = msgspec.json.decode(request.headers.get(OWNERS_HEADER, "[]"), type=frozenset[str] | None)
            return Grant("annotate", Caller(owners), "the hub")
        return None

    def _require(self, request: web.BaseRequest, roles: tuple[str, ...]) -> None:
        role = request[GRANT].role
        if role == "anonymous" and self._has_admin:
            raise self._unauthorized()
        if role not in roles:
            named = f"a token with the role {' or '.join(roles)} in --web.tokens-file"
            raise Refusal(403, f"this route needs {ADMIN_TOKEN}, or {named}")

    def _unauthorized(self) -> Refusal:
        challenge = f'{"Basic" if self._users else "Bearer"} realm="sandbox-exporter"'
        message = f"a missing or wrong token: send Authorization: Bearer, or {EXECD_HEADER}"
        return Refusal(401, message, {"WWW-Authenticate": challenge})
