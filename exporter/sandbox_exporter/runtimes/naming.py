"""What all sources of names share: the questions that they answer, selectors, and labels."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from sandbox_exporter.config import Labels
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Identity, Origin
from sandbox_exporter.model.evidence import Statement
from sandbox_exporter.sources.locate import named_by_folder
from sandbox_exporter.watch.layouts import Candidate

K = TypeVar("K")
V = TypeVar("V")

OPENSANDBOX_ID = "opensandbox.io/id"
MAX_NAME = 253
PATIENCE_SECONDS = 10  # for a name, and for the word on an end
_SYSTEM_NAMESPACE = "kube-system"
_SECRET_LABELS = ("opensandbox.io/egress-auth-token", "opensandbox.io/secure-access-token")


class RunInterval(NamedTuple):
    """One run in one cgroup, in Unix time. Either time is late if the exporter was."""

    created_at: float
    ended_at: float


class Answer(NamedTuple):
    """What a runtime has said so far of one run's end."""

    statement: Statement | None = None
    more_within: float | None = None  # seconds in which it may add to that; None while it has yet to report the end


class MissedRun(NamedTuple):
    """One that a runtime knows, and that no exporter may have been watching."""

    key: str  # its container's id or, where its cgroup was the pod's, the pod's UID
    identity: Identity
    started_at: float
    ended_at: float
    statement: Statement
    # An exporter that did watch it has a run that began by the first of these times and lasted until the second.
    begun_by: float
    lasted_until: float


class Namer:
    """Names plain folders. The runtimes' namers extend it."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[str], None]] = []

    def announce(self, key: str) -> None:
        """There is news of the container with this id, or of the pod with this UID."""
        for listener in self.listeners:
            listener(key)

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        """None for what is no sandbox, or not known to be one yet. Once `overdue`, a poor name beats none."""
        return named_by_folder("/".join(candidate.parts))

    def is_undecided(self, candidate: Candidate) -> bool:
        """True where it may turn out to be a sandbox with no news to say so."""
        return False

    def claimant(self, candidate: Candidate) -> str | None:
        """Who has it from a warm pool: empty for nobody, and None where that cannot be known."""
        return None

    def has_changed_hands(self, candidate: Candidate, known: Identity) -> bool:
        """Whether its claim from a warm pool is another than when an earlier exporter gave it that identity."""
        return False

    def is_connected(self) -> bool:
        """False while an API that it follows is away."""
        return True

    def answer(self, candidate: Candidate, interval: RunInterval) -> Answer:
        return Answer()

    def patience(self, candidate: Candidate) -> float:
        """How many seconds to wait for the runtime to report an end."""
        return 0

    def missed_runs(self, since: float) -> list[MissedRun]:
        """The ended runs that began after this Unix time."""
        return []

    def running_containers(self) -> list[str]:
        """The ids of those that should each have a cgroup on this machine."""
        return []

    def rescan(self) -> None:
        pass


class Selectors(NamedTuple):
    namespaces: frozenset[str] = frozenset()
    containers: frozenset[str] = frozenset()
    labels: tuple[tuple[str, str | None], ...] = ()  # all must hold; None asks only that the label is there
    system_pods: bool = False

    def admit(self, origin: Origin, labels: Mapping[str, str], *, is_system: bool) -> bool:
        is_unwanted = (is_system or origin.namespace == _SYSTEM_NAMESPACE) and not self.system_pods
        return (
            (origin.namespace in self.namespaces if self.namespaces else not is_unwanted)
            and (not self.containers or origin.container in self.containers)
            and all(key in labels and value in (None, labels[key]) for key, value in self.labels)
        )


class Policy:
    """Turns what a runtime knows into an identity, by the user's selectors and label mapping."""

    def __init__(self, mapping: Labels, selectors: Selectors) -> None:
        self._mapping = mapping
        self.selectors = selectors
        self._wanted = {*mapping.owner, *mapping.workload, *mapping.task, *mapping.export}
        if secrets := self._wanted.intersection(_SECRET_LABELS):
            raise UserError(f"the label {min(secrets)} holds a secret; remove it from `labels` in the config")
        self._wanted |= {OPENSANDBOX_ID, *(key for key, _ in selectors.labels)}

    def keep(self, labels: Mapping[str, str], *also: str) -> dict[str, str]:
        """Labels may hold secrets, so the others are dropped as they arrive."""
        return {key: value[:MAX_NAME] for key, value in labels.items() if key in self._wanted or key in also}

    def claimant(self, labels: Mapping[str, str]) -> str:
        return " ".join(filter(None, (labels.get(OPENSANDBOX_ID), first_label(labels, self._mapping.owner))))

    def identity(
        self, name: str, origin: Origin, labels: Mapping[str, str], *, workload: str, is_system: bool = False
    ) -> Identity | None:
        if not self.selectors.admit(origin, labels, is_system=is_system):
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


class RecentlyKnown(Generic[K, V]):
    """What exists now, and the last few thousand things that have gone, whose ends may still need a name."""

    def __init__(self, remembered: int = 5000) -> None:
        self.present: dict[K, V] = {}
        self._gone: OrderedDict[K, V] = OrderedDict()
        self._remembered = remembered

    def get(self, key: K) -> V | None:
        return self.present[key] if key in self.present else self._gone.get(key)

    def items(self) -> list[tuple[K, V]]:
        return list((self._gone | self.present).items())

    def retire(self, *keys: K) -> None:
        for key in keys:
            if key in self.present:
                self._gone[key] = self.present.pop(key)
                self._gone.move_to_end(key)
        while len(self._gone) > self._remembered:
            self._gone.popitem(last=False)
