"""Tokens. They come from the environment or a file, never from a flag, which any user could read."""

from collections.abc import Iterable, Mapping

from sandbox_exporter.errors import UserError

READ_TOKEN = "SANDBOX_EXPORTER_TOKEN"
ADMIN_TOKEN = "SANDBOX_EXPORTER_ADMIN_TOKEN"
HUB_TOKEN = "SANDBOX_EXPORTER_HUB_TOKEN"
DATABASE_URL = "SANDBOX_EXPORTER_DATABASE_URL"
EXECD_TOKEN = "EXECD_ACCESS_TOKEN"
_MAX_LENGTH = 4096


def token(environ: Mapping[str, str], name: str) -> str | None:
    """From the variable `name`, or from the file that `name_FILE` points at."""
    value, path, origin = environ.get(name, "").strip(), environ.get(f"{name}_FILE"), name
    if path and value:
        raise UserError(f"both {name} and {name}_FILE are set; unset one")
    if path:
        origin = f"{name}_FILE ({path})"
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                value = file.read(2 * _MAX_LENGTH).strip()
        except OSError as error:
            raise UserError(f"cannot read {origin}: {error.strerror}; check the path and its permissions") from error
        if not value:
            raise UserError(f"{origin} is empty; put the token in it")
    if not (value.isascii() and value.isprintable() and len(value) <= _MAX_LENGTH):
        raise UserError(f"{origin} cannot be sent in a header; use one line of up to {_MAX_LENGTH} ASCII characters")
    return value or None


def first_token(environ: Mapping[str, str], names: Iterable[str]) -> str | None:
    return next(filter(None, (token(environ, name) for name in names)), None)
