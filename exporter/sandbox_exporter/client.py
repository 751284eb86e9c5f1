"""A blocking client of an exporter, or of anything else that streams snapshots."""

import http.client
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Generator, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import msgspec

from sandbox_exporter import credentials
from sandbox_exporter.errors import UserError
from sandbox_exporter.hosts import checked_url, is_loopback
from sandbox_exporter.model import Record
from sandbox_exporter.tls import verifying_context

T = TypeVar("T")

MAX_LINE_BYTES = 1 << 20
MAX_BODY_BYTES = 256 << 20
MAX_REFUSAL_BYTES = 4096


class Unreachable(UserError):
    """The connection failed or broke. Trying again may help."""


class Refused(UserError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would hand the token to another host."""

    def redirect_request(self, *args: Any) -> None:
        return None


def sandbox_path(sandbox_id: str, tail: str = "") -> str:
    return f"/v1/sandboxes/{urllib.parse.quote(sandbox_id, safe='', errors='replace')}{tail}"


class Server:
    """Where requests go, with which credential, and what the answers mean. It opens no connection itself."""

    def __init__(
        self, url: str, *, admin: bool = False, token: str | None = None, environ: Mapping[str, str] = os.environ
    ) -> None:
        """With no `token`, the admin token is sent only where it is needed, or is the only one."""
        try:
            self.url = checked_url(url)
        except ValueError as error:
            raise UserError(
                f"the URL must look like http://HOST:PORT; a token goes in {credentials.READ_TOKEN}"
            ) from error
        parts = urllib.parse.urlsplit(self.url)
        names = [credentials.READ_TOKEN, credentials.ADMIN_TOKEN, credentials.EXECD_TOKEN]
        self._needed = credentials.ADMIN_TOKEN if admin else credentials.READ_TOKEN
        self._token = partial(credentials.first_token, environ, [self._needed, *names])  # its file may be replaced
        if token is not None:
            self._needed, self._token = "the token", partial(credentials.token, {"the token": token}, "the token")
        # A proxy would get the token, and could not reach our loopback anyway.
        is_direct = is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc)
        self.proxy = None if is_direct else urllib.request.getproxies().get(parts.scheme)
        self.tls = verifying_context() if parts.scheme == "https" else None

    def headers(self) -> dict[str, str]:
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        if token := self._token():
            headers |= {"Authorization": f"Bearer {token}", "X-EXECD-ACCESS-TOKEN": token}
        return headers

    def decode(self, body: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(body or b"null", type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"{self.url} does not answer as an exporter does ({error}); check the URL") from error

    def unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "reason", error)
        said = getattr(cause, "strerror", None) or str(cause) or "timed out"
        return Unreachable(f"cannot reach {self.url}: {said}; is `serve` running?")

    def refused(self, status: int, body: bytes) -> Refused:
        try:
            answer = msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            answer = {}
        said = answer.get("error") or answer.get("message") or "check the URL"
        return Refused(f"{self.url} answered {status}: {said}" + f"; set {self._needed}" * (status == 401), status)


class Client(Server):
    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        proxies = urllib.request.ProxyHandler(None if self.proxy else {})
        return urllib.request.build_opener(_NoRedirects, proxies, urllib.request.HTTPSHandler(context=self.tls))

    def open(
        self,
        path: str,
        *,
        method: str = "GET",
        body: object = None,
        timeout: float | None = 30,
        headers: Mapping[str, str] | None = None,
    ) -> http.client.HTTPResponse:
        data = None if body is None else msgspec.json.encode(body)
        headers = {**self.headers(), **(headers or {})}
        try:
            request = urllib.request.Request(self.url + path, data, headers, method=method)
            response: http.client.HTTPResponse = self._opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            with error:
                raise self.refused(error.code, self.read(error, MAX_REFUSAL_BYTES)) from error
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise self.unreachable(error) from error
        return response

    def request(self, path: str, shape: type[T], *, method: str = "GET", body: object = None) -> T:
        with self.open(path, method=method, body=body) as response:
            return self.decode(self.read(response), shape)

    def get(self, path: str) -> Any:
        return self.request(path, object)

    def records(self, **filters: str | None) -> Iterator[Record]:
        """Newest first, through every page."""
        query = {"limit": "200"} | {name: value for name, value in filters.items() if value}
        while True:
            with self.open(f"/v1/sandboxes?{urllib.parse.urlencode(query, errors='replace')}") as response:
                page, cursor = self.decode(self.read(response), list[Record]), response.headers.get("X-Next-Cursor")
            yield from page
            if not cursor or cursor == query.get("cursor"):
                return
            query["cursor"] = cursor

    def stream(
        self, path: str, *, timeout: float | None = 30, headers: Mapping[str, str] | None = None
    ) -> Generator[bytes, None, None]:
        """Lines as they come, with their endings."""
        with self.open(path, timeout=timeout, headers=headers) as response:
            try:
                yield from iter(lambda: response.readline(MAX_LINE_BYTES), b"")
            except (OSError, http.client.HTTPException) as error:
                raise self.unreachable(error) from error

    def read(self, response: http.client.HTTPResponse | urllib.error.HTTPError, most: int = MAX_BODY_BYTES) -> bytes:
        try:
            return response.read(most)
        except (OSError, http.client.HTTPException) as error:
            raise self.unreachable(error) from error
