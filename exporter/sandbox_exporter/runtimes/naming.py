"""What all sources of names share: the questions that they answer, selectors, and labels."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from sandbox_exporter.config import Labels
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Ending, Identity, Origin, Reason
from sandbox_exporter.sources.locate import named_by_folder
from sandbox_exporter.watch.layouts import Candidate

K = TypeVar("K")
V = TypeVar("V")

OPENSANDBOX_ID = "opensandbox.io/id"
MAX_NAME = 253
PATIENCE_SECONDS = 10  # for a name, and for the word on an end
_SECRET_LABELS = ("opensandbox.io/egress-auth-token", "opensandbox.io/secure-access-token")


class Stay(NamedTuple):
    """One run in one cgroup, in Unix time. Either time is late if the exporter was."""

    created_at: float
    ended_at: float


class Namer:
    """Names plain folders. The runtimes' namers extend it."""

    # Set by the fleet. Called with a container id or a pod UID when there is news of it.
    on_news: Callable[[str], None] = staticmethod(lambda key: None)

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        """None for what is no sandbox, or not known to be one yet. Once `overdue`, a poor name beats none."""
        return named_by_folder("/".join(candidate.parts))

    def is_undecided(self, candidate: Candidate) -> bool:
        """True where it may turn out to be a sandbox with no news to say so."""
        return False

    def ending(self, candidate: Candidate, stay: Stay) -> Ending | None:
        """The runtime's word on why it ended."""
        return None

    def patience(self, candidate: Candidate) -> float:
        """How many seconds to wait for that word."""
        return 0

    def rescan(self) -> None:
        pass


class Selectors(NamedTuple):
    namespaces: frozenset[str] = frozenset()
    containers: frozenset[str] = frozenset()
    labels: tuple[tuple[str, str | None], ...] = ()  # all must hold; None asks only that the label is there

    def admit(self, origin: Origin, labels: Mapping[str, str]) -> bool:
        return (
            (not self.namespaces or origin.namespace in self.namespaces)
            and (not self.containers or origin.container in self.containers)
            and all(key in labels and value in (None, labels[key]) for key, value in self.labels)
        )


class Policy:
    """Turns what a runtime knows into an identity, by the user's selectors and label mapping."""

    def __init__(self, mapping: Labels, selectors: Selectors) -> None:
        self._mapping = mapping
        self._selectors = selectors
        self._wanted = {*mapping.owner, *mapping.workload, *mapping.task, *mapping.export}
        if secrets := self._wanted.intersection(_SECRET_LABELS):
            raise UserError(f"the label {min(secrets)} holds a secret; remove it from `labels` in the config")
        self._wanted |= {OPENSANDBOX_ID, *(key for key, _ in selectors.labels)}

    def keep(self, labels: Mapping[str, str], *also: str) -> dict[str, str]:
        """Labels may hold secrets, so the others are dropped as they arrive."""
        return {key: value[:MAX_NAME] for key, value in labels.items() if key in self._wanted or key in also}

    def identity(self, name: str, origin: Origin, labels: Mapping[str, str], *, workload: str) -> Identity | None:
        if not self._selectors.admit(origin, labels):
            return None
        return Identity(
            id=name[:MAX_NAME],
            owner=first_label(labels, self._mapping.owner) or origin.namespace or "default",
            workload=first_label(labels, self._mapping.workload) or workload,
            task=first_label(labels, self._mapping.task),
            origin=origin,
            labels={key: labels[key] for key in self._mapping.export if key in labels},
        )


def first_label(labels: Mapping[str, str], keys: tuple[str, ...]) -> str | None:
    return next(filter(None, map(labels.get, keys)), None)


def runtime_exit(exit_code: int, *, oom: bool = False) -> Ending:
    """Runtimes also say `oom` of a container that only lost a child, but then it does not die of SIGKILL."""
    if oom and exit_code == SIGKILL_EXIT_CODE:
        return runtime_stop("OOMKilled", "The kernel killed it for lack of memory.", exit_code)
    return Ending(reason="Exited", source="runtime", exit_code=exit_code, message=f"It exited with code {exit_code}.")


def runtime_stop(reason: Reason, cause: str, exit_code: int | None) -> Ending:
    message = cause if exit_code is None else f"{cause} Exit code {exit_code}."
    return Ending(reason=reason, source="runtime", exit_code=exit_code, message=message)


class RecentlyKnown(Generic[K, V]):
    """What exists now, and the last few thousand things that have gone, whose ends may still need a name."""

    def __init__(self, remembered: int = 5000) -> None:
        self.present: dict[K, V] = {}
        self._gone: OrderedDict[K, V] = OrderedDict()
        self._remembered = remembered

    def get(self, key: K) -> V | None:
        return self.present[key] if key in self.present else self._gone.get(key)

    def retire(self, *keys: K) -> None:
        for key in keys:
            if key in self.present:
                self._gone[key] = self.present.pop(key)
                self._gone.move_to_end(key)
        while len(self._gone) > self._remembered:
            self._gone.popitem(last=False)
