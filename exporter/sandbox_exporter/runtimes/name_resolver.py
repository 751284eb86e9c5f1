"""Asks the runtimes what each run is called and why it ended, and tells the fleet what they say."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Mapping

from sandbox_exporter.model import Identity
from sandbox_exporter.model.events import Closed, Named, RuntimeSaid
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.runtimes.naming import PATIENCE_SECONDS, Answer, MissedRun, Namer, RunInterval
from sandbox_exporter.watch.runs import WatchContext, WatchedRun

_AMENDABLE = 2000  # ended runs whose name or reason may still come
REPLAY_SECONDS = 1.0  # after start-up, by when the runtimes have said what happened meanwhile
_RELEASED = Stop(cause="released", message="Its pod went back to its warm pool, or on to another sandbox.")
_CLAIMED = Stop(cause=None, message="It waited in a warm pool until it was claimed. The claim has its own record.")
_UNSEEN_HANDOVER = "That happened while the exporter was down, so it has all the use until the exporter came back."


class _Question:
    """What has been asked and answered about one run."""

    __slots__ = (
        "claimant",
        "handed_over",
        "heard",
        "identity",
        "is_concluded",
        "is_name_final",
        "run",
        "said",
        "timer",
    )

    def __init__(self, run: WatchedRun) -> None:
        self.run = run
        self.identity: Identity | None = None
        self.is_name_final = False
        self.claimant: str | None = None
        self.handed_over: Statement | None = None
        self.said: Statement | None = None
        self.heard: float | None = None  # when the runtime first reported its end
        self.is_concluded = False
        self.timer: asyncio.TimerHandle | None = None


class NameResolver:
    def __init__(self, namers: Mapping[str, Namer], context: WatchContext) -> None:
        """`namers` is by the kind of candidate."""
        self._namers = namers
        self._context = context
        self._questions: dict[WatchedRun, _Question] = {}
        self._by_key: dict[str, set[_Question]] = {}
        self._unnamed: dict[_Question, float] = {}  # asked about on every tick, until that time
        self._amendable: OrderedDict[_Question, None] = OrderedDict()
        self._news: set[_Question] = set()
        for namer in set(namers.values()):
            namer.listeners.append(self._on_news)

    def began(self, run: WatchedRun) -> None:
        question = self._questions[run] = _Question(run)
        for key in _keys(run):
            self._by_key.setdefault(key, set()).add(question)
        self._review(question, keep_asking=True)

    def ended(self, run: WatchedRun) -> None:
        question = self._questions[run]
        self._review(question, keep_asking=True)
        if not _keys(run):
            self._close(question)
            return
        self._amendable[question] = None
        while len(self._amendable) > _AMENDABLE:
            oldest = next(iter(self._amendable))
            if oldest in self._unnamed or (oldest.identity and not oldest.is_concluded):
                break  # it has no final record yet, and the wait is short
            self._close(oldest)

    def has_seen(self, missed: MissedRun) -> bool:
        runs = (each.run for each in self._by_key.get(missed.key, ()))
        return any(
            run.created_at <= missed.begun_by and (run.ended_at or math.inf) >= missed.lasted_until
            for run in runs
            if run.candidate and missed.key == (run.candidate.container_id or run.candidate.pod_uid)
        )

    def tick(self, now: float) -> None:
        for question, until in list(self._unnamed.items()):
            self._review(question)
            run = question.run
            is_undecided = (
                run.candidate and run.ended_at is None and self._namers[run.candidate.kind].is_undecided(run.candidate)
            )
            if question in self._unnamed and now >= until and not is_undecided:
                del self._unnamed[question]
                self._context.sampler.set_ticked(run.uid, False)

    def close(self) -> None:
        """At shutdown: ends that were waiting for the runtime are recorded with what is known."""
        for question in list(self._amendable):
            if not question.is_concluded and (question.identity or question in self._unnamed):
                self._review(question, last_chance=True)

    def _review(self, question: _Question, *, keep_asking: bool = False, last_chance: bool = False) -> None:
        run, now = question.run, self._context.clock.monotonic()
        if run not in self._questions:
            return
        if not question.is_name_final:
            self._ask_name(question, now, overdue=last_chance or now - run.first_seen >= PATIENCE_SECONDS)
        if question.identity is None:
            if keep_asking:
                self._unnamed[question] = now + PATIENCE_SECONDS + 1
                self._context.sampler.set_ticked(run.uid, True)
        elif run.ended_at is not None:
            self._ask_end(question, run.ended_at, now, last_chance=last_chance)

    def _ask_name(self, question: _Question, now: float, *, overdue: bool) -> None:
        run, known = question.run, question.identity or question.run.known_as
        if run.candidate is None or (known and question.identity is None and not run.is_readable):
            question.is_name_final = True
            self._tell_name(question, known, now)
            return
        namer = self._namers[run.candidate.kind]
        earlier, claimant = question.claimant, namer.claimant(run.candidate)
        question.claimant = earlier if claimant is None else claimant
        if earlier is None and run.known_as and namer.has_changed_hands(run.candidate, run.known_as):
            self._tell_name(question, known, now)
            was_claimed = not run.known_as.id.startswith(f"{run.known_as.origin.pod}.")
            self._hand_over(question, Statement(stops=(_RELEASED if was_claimed else _CLAIMED,), note=_UNSEEN_HANDOVER))
            return
        identity = namer.name(run.candidate, overdue=overdue)
        # One that no selector wanted until now has had time to use what is not its claimant's.
        if earlier not in (None, question.claimant) and (question.identity or (identity and overdue)):
            self._hand_over(question, Statement(stops=(_RELEASED if earlier else _CLAIMED,)))
        elif _is_poorer(identity, known) if identity else run.ended_at is not None:
            self._tell_name(question, known, now)
        else:
            self._tell_name(question, identity, now)

    def _tell_name(self, question: _Question, identity: Identity | None, now: float) -> None:
        if identity is None or identity == question.identity:
            return
        run, fleet, sampler = question.run, self._context.fleet, self._context.sampler
        question.identity = identity
        self._unnamed.pop(question, None)
        if (holder := fleet.series.get(identity.id)) and holder.uid != run.uid:
            sampler.refresh(holder.uid)  # it may have just ended, which frees the id
        sampler.set_ticked(run.uid, True)
        fleet.apply(Named(run.uid, now, identity))

    def _hand_over(self, question: _Question, statement: Statement) -> None:
        """Each claim of a warm pool's pod is a sandbox of its own."""
        run, question.is_name_final = question.run, True
        if run.split and run.emptied is None:
            question.handed_over = statement
            if not run.split():
                question.handed_over = None

    def _ask_end(self, question: _Question, ended_at: float, now: float, *, last_chance: bool) -> None:
        run, answer, due = question.run, Answer(), now
        if question.handed_over:
            answer = Answer(question.handed_over)
        elif run.candidate:
            namer = self._namers[run.candidate.kind]
            answer = namer.answer(run.candidate, RunInterval(run.created_at, ended_at))
            if answer.more_within is not None:
                question.heard = question.heard or now
                due = question.heard + answer.more_within
            elif patience := namer.patience(run.candidate):
                due = max((run.emptied or now) + patience, run.first_seen + REPLAY_SECONDS)
        is_last = last_chance or question.is_concluded or now >= due
        if question.timer:
            question.timer.cancel()
        question.timer = (
            None if is_last else asyncio.get_running_loop().call_later(due - now + 0.001, self._review, question)
        )
        statement = answer.statement or question.said
        if statement and statement.exit_code is None and question.said and question.said.exit_code is not None:
            statement = question.said  # a runtime forgets old containers
        if (statement, is_last) != (question.said, question.is_concluded):
            question.said, question.is_concluded = statement, is_last
            self._context.fleet.apply(RuntimeSaid(run.uid, now, statement, is_last))

    def _close(self, question: _Question) -> None:
        run = question.run
        del self._questions[run]
        self._amendable.pop(question, None)
        self._unnamed.pop(question, None)
        for key in _keys(run):
            self._by_key[key].discard(question)
            if not self._by_key[key]:
                del self._by_key[key]
        self._context.fleet.apply(Closed(run.uid))

    def _on_news(self, key: str) -> None:
        if concerned := self._by_key.get(key):
            if not self._news:
                asyncio.get_running_loop().call_soon(self._review_news)
            self._news |= concerned

    def _review_news(self) -> None:
        news, self._news = self._news, set()
        for question in sorted(news, key=lambda each: each.run.first_seen):
            self._review(question, keep_asking=True)


def _is_poorer(identity: Identity, known: Identity | None) -> bool:
    """A runtime may be away, or have forgotten an old container, and that must not take a name away."""
    new, old = identity.origin, known.origin if known else identity.origin
    return bool((old.container and not new.container) or (old.image and not new.image))


def _keys(run: WatchedRun) -> list[str]:
    candidate = run.candidate
    return [key for key in (candidate.container_id, candidate.pod_uid) if key] if candidate else []
