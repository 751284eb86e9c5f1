"""The tokens that the server accepts. One that comes from a file follows that file."""

import hashlib
import hmac
import logging
import re
import time
from collections.abc import Callable, Mapping
from functools import partial

from sandbox_exporter import credentials
from sandbox_exporter.credentials import EXECD_TOKEN
from sandbox_exporter.errors import UserError
from sandbox_exporter.text import printable

log = logging.getLogger(__name__)

OVERLAP_SECONDS = 300  # a client's copy of a secret may be replaced this much later than ours
_REREAD_SECONDS = 1


def digest_of(token: str) -> bytes:
    """Digests are compared, so the time taken tells nothing of a token, not even its length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def read_digest(environ: Mapping[str, str], name: str) -> bytes | None:
    token = credentials.token(environ, name)
    if not token or name != EXECD_TOKEN or not token.startswith("sha256:"):
        return digest_of(token) if token else None
    verifier = re.fullmatch(r"sha256:[^:]*:[^:]*:([0-9a-fA-F]{64})", token)
    if not verifier:
        raise UserError(f"{EXECD_TOKEN} is not a whole verifier; it must be sha256:KID:NONCE:HEX, or the token itself")
    return bytes.fromhex(verifier[1])


class Token:
    def __init__(self, environ: Mapping[str, str], name: str, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._read = partial(read_digest, environ, name)
        self._name = name
        self._monotonic = monotonic
        self._read_at = monotonic()
        self._replaced: dict[bytes, float] = {}  # until when each is still accepted
        self.current = self._read()
        self.is_set = self.current is not None  # this stays, so that a file which is emptied opens nothing

    def accepts(self, digest: bytes) -> bool:
        self.reread()
        accepted = [*filter(None, [self.current]), *self._replaced]
        return any(hmac.compare_digest(digest, each) for each in accepted)

    def reread(self) -> None:
        now = self._monotonic()
        if not self.is_set or now - self._read_at < _REREAD_SECONDS:
            return
        last_seen, self._read_at = self._read_at, now
        try:
            found, news = self._read(), f"{self._name} has changed"
        except UserError as error:
            found, news = None, printable(str(error))
        if found != self.current:
            log.warning("%s; the token before is accepted for %d s more at most", news, OVERLAP_SECONDS)
            if self.current:
                self._replaced[self.current] = last_seen + OVERLAP_SECONDS
            self.current = found
        self._replaced = {digest: until for digest, until in self._replaced.items() if now < until}
