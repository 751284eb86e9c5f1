"""This machine's names."""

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
