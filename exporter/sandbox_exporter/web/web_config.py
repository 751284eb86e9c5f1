"""`--web.config.file`: TLS, client certificates, basic auth and headers, in the Prometheus exporter-toolkit format.

Certificates and users are read again when their files change. The rest is read once.
"""

import asyncio
import base64
import functools
import hmac
import logging
import os
import re
import secrets
import ssl
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Generic, TypeVar

import bcrypt
import msgspec

from sandbox_exporter import yaml_file
from sandbox_exporter.config import Section
from sandbox_exporter.errors import UserError
from sandbox_exporter.text import printable, spelt_as_in

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_COST = 16  # about 4 s of CPU for each guess
MAX_WAITING_CHECKS = 16
_HASH = re.compile(r"\$2[aby]\$(\d\d)\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}", re.ASCII)
_HEADERS = (
    "Content-Security-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
)
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_CIPHERS = {
    f"TLS_ECDHE_{key}_WITH_{standard_name}": f"ECDHE-{key}-{openssl_name}"
    for key in ("ECDSA", "RSA")
    for standard_name, openssl_name in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
    )
}
_ALWAYS_ON_CIPHERS = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")


class _Tls(Section, frozen=True):
    cert_file: str = ""
    key_file: str = ""
    client_auth_type: str = "NoClientCert"
    client_ca_file: str = ""
    client_allowed_sans: tuple[str, ...] | None = None
    min_version: str = "TLS12"
    max_version: str = "TLS13"
    cipher_suites: tuple[str, ...] = ()
    prefer_server_cipher_suites: bool = True  # the toolkit ignores it too
    # Known only to be refused with a remedy.
    cert: Any = None
    key: Any = None
    client_ca: Any = None
    curve_preferences: Any = None


class _Http(Section, frozen=True):
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    http2: bool = False


class _File(Section, frozen=True):
    tls_server_config: _Tls | None = None
    http_server_config: _Http = _Http()
    basic_auth_users: dict[str, str] | None = None
    rate_limit: Any = None


class WebConfig:
    def __init__(self, path: str) -> None:
        settings = _read(path)
        tls = settings.tls_server_config
        self.ssl_context = _renewing_context(path, tls) if tls else None
        self.headers = _headers(path, settings.http_server_config.headers)
        # A file that has become unreadable admits nobody, since the edit may have been meant to remove a user.
        self._users = _Renewed([path], lambda: _users(path), after_failure=lambda _: {})
        self.has_users = bool(self._users.current())
        self.authenticates = self.has_users or (
            self.ssl_context is not None and self.ssl_context.verify_mode == ssl.CERT_REQUIRED
        )
        self._key = secrets.token_bytes(32)
        self._verified: dict[bytes, bytes] = {}  # by user, the fingerprint of the last good login
        self._checks: dict[bytes, asyncio.Future[bool]] = {}
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="bcrypt")

    async def accepts(self, authorization_header: str) -> bool:
        """Whether the header holds the name and password of one of `basic_auth_users`."""
        scheme, _, encoded = authorization_header.partition(" ")
        try:
            user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        except ValueError:
            return False
        users = self._users.current()
        if scheme.lower() != "basic" or not colon or not users:
            return False
        # An unknown name is checked against some user's hash, so that it takes as long as a known one.
        decoy = list(users.values())[int.from_bytes(self._fingerprint(user)) % len(users)]
        hashed = users.get(user, decoy)
        fingerprint = self._fingerprint(hashed + user + b":" + password)
        if user in users and hmac.compare_digest(self._verified.get(user, b""), fingerprint):
            return True
        if await self._matches(fingerprint, password, hashed) and user in users:
            self._verified[user] = fingerprint
            return True
        return False

    def _fingerprint(self, secret: bytes) -> bytes:
        return hmac.digest(self._key, secret, "sha256")

    async def _matches(self, fingerprint: bytes, password: bytes, hashed: bytes) -> bool:
        if fingerprint not in self._checks:
            if len(self._checks) >= MAX_WAITING_CHECKS:
                return False
            # bcrypt has only ever used 72 bytes, and its library now refuses more.
            check = asyncio.wrap_future(self._worker.submit(bcrypt.checkpw, password[:72], hashed))
            check.add_done_callback(lambda _: self._checks.pop(fingerprint))
            self._checks[fingerprint] = check
        return await asyncio.shield(self._checks[fingerprint])


class _Renewed(Generic[T]):
    """A value built from files, and built again when one of them changes."""

    def __init__(self, paths: Sequence[str], build: Callable[[], T], *, after_failure: Callable[[T], T]) -> None:
        self._paths, self._build, self._after_failure = paths, build, after_failure
        self._seen = self._stamps()
        self._value = build()

    def current(self) -> T:
        stamps = self._stamps()
        if stamps != self._seen:
            self._seen = stamps
            try:
                self._value = self._build()
            except UserError as error:
                log.warning("%s", printable(str(error)))
                self._value = self._after_failure(self._value)
        return self._value

    def _stamps(self) -> list[tuple[int, int, int]]:
        try:
            return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in map(os.stat, self._paths)]
        except OSError:
            return []


def _read(path: str) -> _File:
    settings = yaml_file.load(path, _File)
    tls = settings.tls_server_config or _Tls()
    for key, value, remedy in (
        ("tls_server_config.cert", tls.cert, "save it as a file and set cert_file"),
        ("tls_server_config.key", tls.key, "save it as a file and set key_file"),
        ("tls_server_config.client_ca", tls.client_ca, "save it as a file and set client_ca_file"),
        ("tls_server_config.curve_preferences", tls.curve_preferences, "remove it to use OpenSSL's curves"),
        ("http_server_config.http2", settings.http_server_config.http2, "remove it; clients fall back to HTTP/1.1"),
        ("rate_limit", settings.rate_limit, "remove it, or limit the rate in a proxy"),
    ):
        if value:
            raise UserError(f"{path}: {key} is not supported; {remedy}")
    return settings


def _users(path: str) -> dict[bytes, bytes]:
    users = _read(path).basic_auth_users
    if users == {}:
        raise UserError(f"{path}: basic_auth_users has no user with a hash; add one or remove the key")
    for user, hashed in (users or {}).items():
        if ":" in user:
            raise UserError(f"{path}: a name under basic_auth_users has a colon; write each as `name: hash`")
        found = _HASH.fullmatch(hashed)
        if not found or not 4 <= int(found[1]) <= MAX_COST:
            raise UserError(
                f"{path}: the password of {user!r} is not a bcrypt hash of cost 4 to {MAX_COST}; "
                "make one with `htpasswd -nBC 10 NAME`"
            )
    return {user.encode(): hashed.encode() for user, hashed in (users or {}).items()}


def _headers(path: str, headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not value.strip().isprintable():
            raise UserError(f"{path}: the header {name!r} has a line break or control character; put it on one line")
    return {_choose(path, "the header", name, _HEADERS): value.strip() for name, value in headers.items()}


def _choose(path: str, what: str, value: str, choices: Sequence[str]) -> str:
    if choice := spelt_as_in(choices, value):
        return choice
    raise UserError(f"{path}: {what} {value!r} is not supported; use one of {', '.join(choices)}")


def _renewing_context(path: str, tls: _Tls) -> ssl.SSLContext:
    if not (tls.cert_file and tls.key_file):
        raise UserError(f"{path}: tls_server_config needs both cert_file and key_file; set them or remove it")
    names = filter(None, (tls.cert_file, tls.key_file, tls.client_ca_file))
    files = [os.path.join(os.path.dirname(path), name) for name in names]
    # A certificate and its key are not replaced at the same instant, so the last good pair stays in use.
    contexts = _Renewed(files, functools.partial(_context, path, tls, *files), after_failure=lambda last: last)

    def use_newest(connection: Any, _server_name: str | None, _first: object) -> None:
        connection.context = contexts.current()

    first = contexts.current()
    first.sni_callback = use_newest  # OpenSSL calls it for every handshake, with or without a server name
    if tls.client_allowed_sans is not None:
        first.sslobject_class = type("Connection", (_NamedClient,), {"allowed": frozenset(tls.client_allowed_sans)})
    return first


def _context(path: str, tls: _Tls, cert_file: str, key_file: str, ca_file: str = "") -> ssl.SSLContext:
    context = _protocol(path, tls)

    def refuse_passphrase() -> str:
        raise UserError(f"{key_file} is encrypted; write a plain copy with `openssl pkey`")

    for file in filter(None, (cert_file, key_file, ca_file)):
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):
            raise UserError(f"cannot read {file}; check its permissions, and that its path is relative to {path}")
    try:
        context.load_cert_chain(cert_file, key_file, refuse_passphrase)
    except OSError as error:
        raise UserError(f"{cert_file} and {key_file} are not a PEM certificate and its key; check both") from error
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise UserError(f"{ca_file} holds no PEM certificate; give the one that signs your clients'") from error
    return context


def _protocol(path: str, tls: _Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _VERSIONS[_choose(path, "min_version", tls.min_version, list(_VERSIONS))]
    context.maximum_version = _VERSIONS[_choose(path, "max_version", tls.max_version, list(_VERSIONS))]
    if context.minimum_version > context.maximum_version:
        raise UserError(f"{path}: min_version is above max_version; swap them")
    suites = [_choose(path, "the cipher suite", name, [*_CIPHERS, *_ALWAYS_ON_CIPHERS]) for name in tls.cipher_suites]
    if ciphers := [_CIPHERS[suite] for suite in suites if suite in _CIPHERS]:
        context.set_ciphers(":".join(ciphers))
    elif suites:
        if context.maximum_version < ssl.TLSVersion.TLSv1_3:
            raise UserError(f"{path}: cipher_suites has none for TLS 1.2; add one or raise max_version")
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = _CLIENT_AUTH[_choose(path, "client_auth_type", tls.client_auth_type, list(_CLIENT_AUTH))]
    if bool(tls.client_ca_file) != (context.verify_mode != ssl.CERT_NONE):
        raise UserError(f"{path}: client_ca_file and client_auth_type go together; set both or neither")
    if tls.client_allowed_sans is not None and context.verify_mode != ssl.CERT_REQUIRED:
        raise UserError(f"{path}: client_allowed_sans needs client_auth_type RequireAndVerifyClientCert; set that")
    # As in the toolkit, an intermediate authority in client_ca_file is trusted without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # A ticket would let a client back in after its authority was removed.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context


class _NamedClient(ssl.SSLObject):
    """A connection whose handshake fails unless the client's certificate has one of the allowed names."""

    allowed: ClassVar[frozenset[str]]

    def do_handshake(self) -> None:
        super().do_handshake()
        certificate: Any = self.getpeercert()
        if self.allowed.isdisjoint(name for _, name in certificate.get("subjectAltName", ())):
            raise ssl.SSLError("the client's certificate has no name from client_allowed_sans")
