"""`--web.tokens-file`: named tokens, each with a role and perhaps only some owners. A change takes effect at once."""

import contextlib
import logging
import os
import re
from typing import Annotated, Literal

import yaml
from msgspec import Meta

from sandbox_exporter import yaml_file
from sandbox_exporter.config import Section
from sandbox_exporter.errors import UserError
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.text import printable
from sandbox_exporter.web.grants import Grant
from sandbox_exporter.web.tokens import digest_of

log = logging.getLogger(__name__)


class _Token(Section, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    sha256: str
    role: Literal["read", "annotate", "admin", "node"]
    owners: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-fA-F]{64}", self.sha256):
            raise ValueError("sha256 must be 64 hex digits, as `printf %s TOKEN | sha256sum` prints")
        if bytes.fromhex(self.sha256) == digest_of(""):
            raise ValueError("sha256 is that of an empty token; was the token's variable set?")


class _File(Section, frozen=True):
    tokens: tuple[_Token, ...] = ()

    def __post_init__(self) -> None:
        if len({token.sha256.lower() for token in self.tokens}) < len(self.tokens):
            raise ValueError("two tokens have the same sha256; give each its own")


class TokensFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._version = self._version_now()
        self.grants = self._read()  # by digest

    def reread(self) -> None:
        """A file that has become unreadable opens nothing, since the edit may have been meant to withdraw a token."""
        if (version := self._version_now()) == self._version:
            return
        self._version = version
        try:
            self.grants = self._read()
            log.info("%s has changed, and now has %d tokens", self._path, len(self.grants))
        except UserError as error:
            self.grants = {}
            log.error("%s; none of its tokens is accepted until it is mended", printable(str(error)))

    def _read(self) -> dict[bytes, Grant]:
        tokens = yaml_file.load(self._path, _File).tokens
        self._refuse_blank_owners(tokens)
        return {
            bytes.fromhex(each.sha256): Grant(
                each.role, Caller(None if each.owners is None else frozenset(each.owners)), each.name
            )
            for each in tokens
        }

    def _refuse_blank_owners(self, tokens: tuple[_Token, ...]) -> None:
        """In other files a key with no value keeps its default, but here that would open every owner's records."""
        with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError), open(self._path, "rb") as file:
            for number, written in enumerate(yaml.load(file, yaml.BaseLoader)["tokens"]):
                if "owners" in written and tokens[number].owners is None:
                    raise UserError(f"{self._path}: tokens[{number}].owners is blank; list some, or remove the key")

    def _version_now(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size
