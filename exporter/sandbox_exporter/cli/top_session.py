"""`top` in a terminal: reads keys, asks once a second, redraws, and leaves the terminal as it found it."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from typing import Protocol

from rich.console import Console
from rich.control import Control

from sandbox_exporter.app import TICK_SECONDS
from sandbox_exporter.cli.top_screen import Screen
from sandbox_exporter.errors import UserError
from sandbox_exporter.model.overview import Detail, Overview

_PATIENCE_SECONDS = 3
_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_NAMES = {"\x1b": "escape", "\n": "enter", "\r": "enter", "\t": "tab", "\x7f": "backspace", "\b": "backspace"} | {
    f"\x1b{lead}{ending}": name
    for name, endings in (
        ("up", ["A"]),
        ("down", ["B"]),
        ("home", ["H", "1~"]),
        ("end", ["F", "4~"]),
        ("pageup", ["5~"]),
        ("pagedown", ["6~"]),
    )
    for ending in endings
    for lead in "[O"
}


class Feed(Protocol):
    async def overview(self) -> Overview: ...
    async def detail(self, uid: str) -> Detail | None: ...


@contextlib.contextmanager
def _keyboard(on_keys: Callable[[list[str]], None]) -> Iterator[None]:
    if not (sys.stdin and sys.stdin.isatty()):
        yield
        return
    loop, descriptor = asyncio.get_running_loop(), sys.stdin.fileno()

    def read() -> None:
        typed = b""
        with contextlib.suppress(OSError):
            typed = os.read(descriptor, 4096)
        keys = [_NAMES.get(key, key) for key in _KEY.findall(typed.decode(errors="ignore"))]
        on_keys(keys if typed else ["escape", "q"])  # nothing at all means that the terminal has gone

    before = termios.tcgetattr(descriptor)
    tty.setcbreak(descriptor)
    mode = termios.tcgetattr(descriptor)
    mode[tty.CC][termios.VSUSP] = os.fpathconf(descriptor, "PC_VDISABLE")  # it would strand the shell on our screen
    termios.tcsetattr(descriptor, termios.TCSANOW, mode)
    loop.add_reader(descriptor, read)
    try:
        yield
    finally:
        loop.remove_reader(descriptor)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, before)


async def _follow(feed: Feed, screen: Screen, changed: asyncio.Event, hurry: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()

    def report(trouble: str) -> None:
        screen.trouble = trouble
        changed.set()

    while True:
        hurry.clear()
        due, overdue = loop.time() + TICK_SECONDS, loop.call_later(_PATIENCE_SECONDS, report, "no answer yet")
        try:
            screen.overview = await feed.overview()
            subject = screen.subject
            screen.detail = await feed.detail(subject) if subject else None
            if screen.detail is None and screen.opened == subject:
                screen.opened = None  # its record has gone
            report("")
        except UserError as error:
            report(str(error))
        finally:
            overdue.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(due):
                await hurry.wait()


async def interact(console: Console, feed: Feed, screen: Screen) -> None:
    loop, changed, hurry = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def on_keys(keys: list[str]) -> None:
        subject = screen.subject
        for key in keys:
            screen.press(key)
        if screen.subject != subject:
            hurry.set()
        changed.set()

    def stop(*_: object) -> None:
        screen.done = True
        changed.set()

    loop.add_signal_handler(signal.SIGWINCH, changed.set)
    loop.add_signal_handler(signal.SIGTERM, stop)
    follower = asyncio.create_task(_follow(feed, screen, changed, hurry))
    follower.add_done_callback(stop)
    try:
        with _keyboard(on_keys), console.screen() as display:
            while not screen.done:
                console.control(Control.home())
                display.update(screen.draw(*console.size))
                await changed.wait()
                changed.clear()
    finally:
        follower.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await follower
