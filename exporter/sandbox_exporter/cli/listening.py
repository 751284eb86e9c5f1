"""What `serve` and `hub` share: the `--web.*` flags, and running until a signal."""

import argparse
import asyncio
import logging
import os
import signal
import socket
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from sandbox_exporter.cli import options
from sandbox_exporter.hosts import is_loopback
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.server import Address

if TYPE_CHECKING:
    from sandbox_exporter.web.web_config import WebConfig


def add_flags(parser: argparse.ArgumentParser, default_address: str) -> None:
    add = parser.add_argument_group("listening").add_argument
    add(
        "--web.listen-address",
        dest="address",
        metavar="HOST:PORT",
        type=options.quantity(Address.parse),
        default=default_address,
        help="default: %(default)s",
    )
    add("--web.config.file", dest="web_config", metavar="FILE", help="TLS and basic auth, as for exporter-toolkit")
    add("--web.tokens-file", dest="tokens_file", metavar="FILE", help="YAML: named tokens, with roles and owners")
    add("--web.allow-anonymous", dest="anonymous", action="store_true", help="listen beyond loopback with no token")


def security(args: argparse.Namespace) -> tuple[Access, "WebConfig | None"]:
    """bcrypt and YAML are imported only where a file needs them."""
    web_config = tokens_file = None
    if args.web_config:
        from sandbox_exporter.web.web_config import WebConfig

        web_config = WebConfig(args.web_config)
    if args.tokens_file:
        from sandbox_exporter.web.tokens_file import TokensFile

        tokens_file = TokensFile(args.tokens_file)
    loopback = is_loopback(args.address.host)
    access = Access(os.environ, web_config, loopback=loopback, allow_anonymous=args.anonymous, tokens_file=tokens_file)
    return access, web_config


def url_of(listener: socket.socket, web_config: "WebConfig | None") -> str:
    return f"{'https' if web_config and web_config.ssl_context else 'http'}://{Address(*listener.getsockname()[:2])}"


def run_until_signalled(server: Coroutine[Any, Any, None]) -> int:
    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(server)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    asyncio.run(main())
    return 0
