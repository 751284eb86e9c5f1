"""The connection to the hub. It follows no redirect and uses no proxy, since either would be given the token."""

import contextlib
import http.client
import os
import urllib.parse

import msgspec
from isal import igzip

from sandbox_exporter import credentials
from sandbox_exporter.errors import UserError
from sandbox_exporter.forwarding import wire
from sandbox_exporter.forwarding.wire import Receipt, Registration
from sandbox_exporter.tls import verifying_context

_TIMEOUT_SECONDS = 30
_MAX_ANSWER_BYTES = 1 << 20


class Link:
    def __init__(self, url: str, registration: Registration | None) -> None:
        self.url = url
        self._parts = urllib.parse.urlsplit(url)
        self._tls = verifying_context() if self._parts.scheme == "https" else None
        self._headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        if registration:
            self._headers[wire.NODE_HEADER] = msgspec.json.encode(registration).decode()

    def send(self, origin: str, records: list[bytes]) -> Receipt:
        headers = self._headers | {wire.ORIGIN_HEADER: origin}
        if token := credentials.token(os.environ, credentials.HUB_TOKEN):  # its file may have been replaced
            headers["Authorization"] = f"Bearer {token}"
        body = igzip.compress(b"[%b]" % b",".join(records), 1)
        try:
            with contextlib.closing(self._connection()) as connection:
                connection.request("POST", self._parts.path + wire.PATH, body, headers)
                with connection.getresponse() as response:
                    status, answer = response.status, response.read(_MAX_ANSWER_BYTES)
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            raise UserError(f"{getattr(error, 'strerror', None) or error}; is the hub running there?") from error
        if status in (401, 403):
            raise UserError(f"it answered {status}; set {credentials.HUB_TOKEN} to a token with the role node")
        try:
            if status == 200:
                return msgspec.json.decode(answer, type=Receipt)
            said = msgspec.json.decode(answer, type=dict[str, str])["error"]
        except (ValueError, KeyError):
            said = "check that --hub.url names a hub"
        raise UserError(f"it answered {status}; {said[:300]}")

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(self._parts.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)
        return http.client.HTTPConnection(self._parts.netloc, timeout=_TIMEOUT_SECONDS)
