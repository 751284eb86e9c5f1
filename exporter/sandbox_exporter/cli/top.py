"""`top`: the fleet by what hurts most, read here or asked of an exporter."""

import argparse
import asyncio
import contextlib
import logging
import sys
import threading
import urllib.parse
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import TypeVar

from sandbox_exporter.app import TICK_SECONDS, App
from sandbox_exporter.cli import options, scope_flags, terminal, top_table
from sandbox_exporter.cli.top_screen import Screen
from sandbox_exporter.cli.top_session import Feed, interact
from sandbox_exporter.client import Client, Refused
from sandbox_exporter.clock import Clock
from sandbox_exporter.errors import UserError
from sandbox_exporter.model.overview import Detail, Overview
from sandbox_exporter.query.caller import EVERYONE
from sandbox_exporter.query.overview import Viewer

T = TypeVar("T")

EXAMPLE = "sandbox-exporter top --url 127.0.0.1:44772 --sort memory --filter swe"

_LOCAL_ONLY = ("config_file", "cgroupfs", "pod_uid", "namespace", "container", "selector", "docker.socket")


def configure(parser: argparse.ArgumentParser) -> None:
    scope_flags.add_scope(parser).add_argument("--url", help="ask this exporter, instead of reading this machine")
    options.add_config(parser)
    parser.add_argument("--sort", choices=top_table.SORTS, type=str.lower, default="worst", help="default: worst")
    parser.add_argument("--reverse", action="store_true", help="turn the order round")
    parser.add_argument(
        "--filter",
        metavar="WORDS",
        default="",
        help="show only the rows whose names, reason, cause or findings contain every word",
    )
    parser.add_argument("--once", action="store_true", help="print one plain table, as when piped")


class _Remote:
    def __init__(self, url: str) -> None:
        self._client = Client(url)

    async def overview(self) -> Overview:
        return await self._ask("/v1/overview", Overview)

    async def detail(self, uid: str) -> Detail | None:
        try:
            return await self._ask(f"/v1/overview/{urllib.parse.quote(uid, safe='')}", Detail)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    async def _ask(self, path: str, shape: type[T]) -> T:
        """On a daemon thread, so that a hung exporter cannot hold up quitting."""
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()

        def ask() -> None:
            try:
                answer.set_result(self._client.request(path, shape))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        return await asyncio.wrap_future(answer)


@contextlib.asynccontextmanager
async def _feed(args: argparse.Namespace, *, once: bool) -> AsyncIterator[Feed]:
    if args.url is not None:
        if any(vars(args)[name] for name in _LOCAL_ONLY):
            raise UserError("with --url, the exporter's own flags say what is watched; narrow it with --filter")
        yield _Remote(args.url)
        return
    async with App(scope_flags.scope(args), options.config(args), state_dir=None, clock=Clock()).running() as node:
        if once:
            await asyncio.sleep(1.1 * TICK_SECONDS)  # CPU use is a rate
            await node.refresh_all()
        yield Viewer(node, EVERYONE)


async def _top(args: argparse.Namespace) -> None:
    console = terminal.console()
    once = args.once or not sys.stdout.isatty() or console.is_dumb_terminal
    choice = top_table.Choice(args.sort, args.reverse, args.filter)
    if not once:
        logging.disable()  # a log line would tear the screen
    async with _feed(args, once=once) as feed:
        overview = await feed.overview()
        if once:
            sys.stdout.writelines(top_table.plain_lines(choice.of_live(overview.sandboxes)))
        else:
            await interact(console, feed, Screen(overview, choice))


def run(args: argparse.Namespace) -> int:
    asyncio.run(_top(args))
    return 0
