"""Lets a request sleep until there is news of one sandbox."""

import asyncio
import contextlib
from collections.abc import Iterator


class Waiters:
    def __init__(self) -> None:
        self._by_name: dict[str, set[asyncio.Event]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    @contextlib.contextmanager
    def listening(self, name: str) -> Iterator[asyncio.Event]:
        """The event is set at each piece of news about that uid, id or pod."""
        news = asyncio.Event()
        self._by_name.setdefault(name, set()).add(news)
        try:
            yield news
        finally:
            self._by_name[name].remove(news)
            if not self._by_name[name]:
                del self._by_name[name]

    def tell(self, *names: str | None) -> None:
        for name in filter(None, names):
            for news in self._by_name.get(name, ()):
                news.set()
