"""Who may read, and who may use the admin routes."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from aiohttp import web

from sandbox_exporter import credentials
from sandbox_exporter.credentials import ADMIN_TOKEN, EXECD_TOKEN, READ_TOKEN
from sandbox_exporter.errors import UserError
from sandbox_exporter.hosts import is_loopback
from sandbox_exporter.web.answers import Refusal

if TYPE_CHECKING:
    from sandbox_exporter.web.web_config import WebConfig

EXECD_HEADER = "X-EXECD-ACCESS-TOKEN"


def _digest(token: str) -> bytes:
    """Digests are compared, so the time taken tells nothing of a token, not even its length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read_digest(environ: Mapping[str, str]) -> bytes | None:
    if own := credentials.token(environ, READ_TOKEN):
        return _digest(own)
    execd = credentials.token(environ, EXECD_TOKEN)
    if not execd or not execd.startswith("sha256:"):
        return _digest(execd) if execd else None
    verifier = re.fullmatch(r"sha256:[^:]*:[^:]*:([0-9a-fA-F]{64})", execd)
    if not verifier:
        raise UserError(f"{EXECD_TOKEN} is not a whole verifier; it must be sha256:KID:NONCE:HEX, or the token itself")
    return bytes.fromhex(verifier[1])


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d*$", "", host_header).strip("[]"))


class Access:
    def __init__(
        self, environ: Mapping[str, str], web_config: "WebConfig | None", *, loopback: bool, allow_anonymous: bool
    ) -> None:
        admin = credentials.token(environ, ADMIN_TOKEN)
        self._admin = _digest(admin) if admin else None
        self._read = _read_digest(environ)
        self._users = web_config if web_config and web_config.has_users else None
        self._needs_credential = bool(self._read or self._users or (self._admin and not allow_anonymous))
        guarded = self._needs_credential or bool(web_config and web_config.authenticates)
        if not (loopback or guarded or allow_anonymous):
            raise UserError(
                f"refusing to listen beyond loopback with no credential; set {READ_TOKEN}, give users or client "
                "certificates in --web.config.file, or pass --web.allow-anonymous"
            )
        if self._admin and self._admin == self._read:
            raise UserError(f"{ADMIN_TOKEN} equals the token for reading, which must not be able to delete; change one")
        self._checks_host = not (guarded or allow_anonymous)

    def admits_reader(self, request: web.BaseRequest) -> bool:
        """False where only `require_password` can still let it in."""
        if self._needs_credential:
            return self._presents(request, self._read) or self._presents(request, self._admin)
        # A page from another site can point its own name at 127.0.0.1, but then that name is what it sends.
        if self._checks_host and not _names_loopback(request.headers.get("Host", "localhost")):
            raise Refusal(403, f"only localhost is served with no credential; set {READ_TOKEN} to use another name")
        return True

    async def require_password(self, request: web.BaseRequest) -> None:
        if not (self._users and await self._users.accepts(request.headers.get("Authorization", ""))):
            raise self._unauthorized()

    def require_admin(self, request: web.BaseRequest) -> None:
        if self._admin is None:
            raise Refusal(403, f"the admin routes are off; start the exporter with {ADMIN_TOKEN} set")
        if not self._presents(request, self._admin):
            raise Refusal(403, f"this route needs {ADMIN_TOKEN}") if self._needs_credential else self._unauthorized()

    def _presents(self, request: web.BaseRequest, digest: bytes | None) -> bool:
        if digest is None:
            return False
        headers = request.headers
        if (token := headers.get(EXECD_HEADER)) and hmac.compare_digest(_digest(token), digest):
            return True
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(_digest(token.strip()), digest)

    def _unauthorized(self) -> Refusal:
        challenge = f'{"Basic" if self._users else "Bearer"} realm="sandbox-exporter"'
        message = f"a missing or wrong token: send Authorization: Bearer, or {EXECD_HEADER}"
        return Refusal(401, message, {"WWW-Authenticate": challenge})
