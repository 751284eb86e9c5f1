"""Names and addresses of machines."""

import os

from sandbox_exporter.text import from_path


def is_loopback(host: str) -> bool:
    import ipaddress  # slow to import, and `check` has no use for it

    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def node_name(given: str | None = None) -> str:
    return from_path(given or os.environ.get("NODE_NAME") or os.uname().nodename)


def checked_url(text: str) -> str:
    import urllib.parse  # slow to import, and `check` has no use for it

    try:
        parts = urllib.parse.urlsplit(text if "://" in text else f"http://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and text.isascii() and text.isprintable() and len(text) < 500) or set(text) & set("@?# "):
        raise ValueError("it must look like http://HOST:PORT, with no token or password in it")
    return parts.geturl().rstrip("/")
