"""Asks the runtimes what each sandbox is called and why it ended, until they answer or it is too late."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Ending, Identity
from sandbox_exporter.runtimes.naming import PATIENCE_SECONDS, Namer, Stay

_AMENDABLE = 2000  # ended sandboxes whose name or reason may still come


class Inquiries:
    def __init__(self, namers: Mapping[str, Namer], review: Callable[[Sandbox], None]) -> None:
        """`namers` is by the kind of candidate. `review` is called whenever an answer may have changed."""
        self._namers = namers
        self._review = review
        self._by_key: dict[str, set[Sandbox]] = {}
        self._asking: dict[Sandbox, float | None] = {}  # until when; None for a fresh spell from the next tick
        self._amendable: OrderedDict[Sandbox, None] = OrderedDict()
        self._news: set[Sandbox] = set()
        for namer in namers.values():
            namer.on_news = self._on_news

    def is_asking(self, sandbox: Sandbox) -> bool:
        return sandbox in self._asking

    def open(self, sandbox: Sandbox) -> None:
        for key in _keys(sandbox):
            self._by_key.setdefault(key, set()).add(sandbox)
        self.keep_asking(sandbox)

    def keep_asking(self, sandbox: Sandbox) -> None:
        if _keys(sandbox):
            self._asking[sandbox] = None

    def name(self, sandbox: Sandbox, now: float, *, last_chance: bool = False) -> Identity | None:
        if sandbox.candidate is None:
            return sandbox.given_identity
        overdue = last_chance or now - sandbox.first_seen >= PATIENCE_SECONDS
        identity = self._namers[sandbox.candidate.kind].name(sandbox.candidate, overdue=overdue)
        # A runtime forgets old containers, and that must not take a name away.
        known = sandbox.given_identity
        return known if known and known.origin.container and identity and not identity.origin.container else identity

    def ending(self, sandbox: Sandbox) -> Ending | None:
        candidate, stay = sandbox.candidate, Stay(sandbox.created_at, sandbox.ended_at or sandbox.created_at)
        return candidate and self._namers[candidate.kind].ending(candidate, stay)

    def patience(self, sandbox: Sandbox) -> float:
        return self._namers[sandbox.candidate.kind].patience(sandbox.candidate) if sandbox.candidate else 0

    def tick(self, now: float) -> None:
        for sandbox, until in list(self._asking.items()):
            self._review(sandbox)
            if sandbox not in self._asking:
                continue
            if (sandbox.identity and not sandbox.verdict) or sandbox.final:
                del self._asking[sandbox]
            elif until is None:
                self._asking[sandbox] = now + PATIENCE_SECONDS + 1
            elif now >= until and not self._is_undecided(sandbox):
                del self._asking[sandbox]

    def wind_down(self, sandbox: Sandbox) -> None:
        """It has ended, so only so many like it are kept for late answers."""
        if _keys(sandbox):
            self._amendable[sandbox] = None
        # One that still waits for its name has no record yet, and the wait is short.
        while len(self._amendable) > _AMENDABLE and (oldest := next(iter(self._amendable))) not in self._asking:
            self.close(oldest)

    def unsettled(self) -> list[Sandbox]:
        return [sandbox for sandbox in self._asking if sandbox.verdict and not sandbox.final]

    def close(self, sandbox: Sandbox) -> None:
        self._amendable.pop(sandbox, None)
        if sandbox.final or not sandbox.identity:
            self._asking.pop(sandbox, None)
        self._news.discard(sandbox)
        for key in _keys(sandbox):
            self._by_key.get(key, set()).discard(sandbox)
            if not self._by_key.get(key):
                self._by_key.pop(key, None)

    def _is_undecided(self, sandbox: Sandbox) -> bool:
        candidate = sandbox.candidate
        return bool(candidate and not sandbox.verdict and self._namers[candidate.kind].is_undecided(candidate))

    def _on_news(self, key: str) -> None:
        if concerned := self._by_key.get(key):
            if not self._news:
                asyncio.get_running_loop().call_soon(self._review_news)
            self._news |= concerned

    def _review_news(self) -> None:
        news, self._news = self._news, set()
        for sandbox in sorted(news, key=lambda each: each.first_seen):
            if sandbox.identity is None:
                self.keep_asking(sandbox)
            self._review(sandbox)


def _keys(sandbox: Sandbox) -> list[str]:
    candidate = sandbox.candidate
    return [key for key in (candidate.container_id, candidate.pod_uid) if key] if candidate else []
