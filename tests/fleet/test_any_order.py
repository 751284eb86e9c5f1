"""The same facts give the same verdict and totals, in any order, twice over, and across a restart."""

import ast
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

import sandbox_exporter
from sandbox_exporter.analysis import kills
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Identity, Sample
from sandbox_exporter.model.events import Appeared, Emptied, Ended, KillsSeen, Named, RuntimeSaid, SaveDue
from sandbox_exporter.model.evidence import KillSeen, Statement, Stop
from sandbox_exporter.store.base import Entry
from sandbox_exporter.watch.restart import EarlierRun, state_of

START, END, WALL = 100.0, 110.0, 1.8e9
CHILD = KillSeen(at=103, count=1, total=1, cause="memory_limit", outlived=True)
FATAL = KillSeen(at=END, count=2, total=2, whole_sandbox=True, cause="memory_limit")
EVICTION, DEADLINE = Stop(cause="evicted_memory", message=""), Stop(cause="deadline", message="")
# The kills, the runtime's last word, and the right reason, cause and count of outlived kills.
STORIES = {
    "exits": ((), Statement(exit_code=3), ("Exited", None, 0)),
    "is killed": ((FATAL,), Statement(exit_code=137), ("OOMKilled", "memory_limit", 0)),
    "is killed by the host": ((replace(FATAL, cause="host_memory"),), None, ("OOMKilled", "host_memory", 0)),
    "loses a child, then dies": (
        (CHILD, replace(FATAL, total=3)),
        Statement(exit_code=137),
        ("OOMKilled", "memory_limit", 1),
    ),
    "loses a child, then is stopped": (
        (CHILD,),
        Statement(exit_code=137, oom=True, stops=(Stop(cause="stopped", message="", forced=True),)),
        ("Terminated", "stopped", 1),
    ),
    "is evicted": ((), Statement(exit_code=0, stops=(EVICTION,)), ("Terminated", "evicted_memory", 0)),
    "times out": ((CHILD,), Statement(exit_code=137, stops=(DEADLINE,)), ("Timeout", "deadline", 1)),
    "cannot start": ((FATAL,), Statement(start_error="No."), ("Failed", "memory_limit", 0)),
}


def reading(at, seen):
    count = kills.total(tuple(each for each in seen if each.at <= at))
    return Sample(at, "cgroup2", cpu_usage=(at - START) / 2, memory_usage=1, oom_kills=count)


def facts(seen, statement):
    """All but its appearance, as they would come in order."""
    said = [RuntimeSaid("a", END + 1, statement, is_last=True)]
    if statement:  # the exit code comes before the reason
        said.insert(0, RuntimeSaid("a", END, Statement(exit_code=statement.exit_code), is_last=False))
    return [
        Named("a", START, Identity(id="a")),
        *(reading(START + second, seen) for second in range(1, 10)),
        *(KillsSeen("a", (*seen[:number], replace(kill, outlived=False))) for number, kill in enumerate(seen)),
        KillsSeen("a", seen),
        SaveDue("a"),
        Emptied("a", END),
        Ended(uid="a", time=END, ended_at=END + WALL, last=reading(END, seen), kills=seen),
        *said,
    ]


class Exporter:
    def __init__(self):
        self.fleet, self.changes = Fleet(Config(), "node"), []
        self.fleet.subscribe(lambda change: self.changes.append((change.kind, change.record, state_of(change))))

    def take(self, events):
        for event in events:
            self.fleet.sample("a", event) if isinstance(event, Sample) else self.fleet.apply(event)
            self.fleet.update_totals(START)


def shuffled(dice, events):
    mixed = events + dice.choices(events, k=dice.randrange(8))
    dice.shuffle(mixed)
    return mixed


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("restart", [None, "clean", "crash"])
def test_order_duplicates_and_restarts_change_nothing(story, restart):
    seen, statement, (reason, cause, outlived) = STORIES[story]
    appeared = Appeared(uid="a", first=reading(START, seen), started=START, started_at=START + WALL, cgroup_key="key")
    for seed in range(60):
        dice, exporters = random.Random(seed), [Exporter()]
        events = shuffled(dice, [appeared, *facts(seen, statement)])
        exporters[0].take(events[: dice.randrange(len(events) + 1)] if restart else events)
        if restart == "clean":
            exporters[0].take([SaveDue("a", is_last=True)])
        _, stored, state = exporters[0].changes[-1] if exporters[0].changes else (None, None, None)
        if restart and not (stored and stored.reason):
            # The next exporter finds the same facts in the cgroup and the runtime.
            clock, again = Clock(wall=lambda: END + WALL, monotonic=lambda: END), appeared
            if stored:
                again = EarlierRun.of(Entry(stored, END + WALL, None, "key", state)).appeared(reading(END, seen), clock)
            exporters.append(Exporter())
            exporters[1].take(shuffled(dice, [again, *facts(seen, statement)]))

        changes = [change for each in exporters for change in each.changes]
        (ended,) = [record for kind, record, _ in changes if kind == "ended"]
        for record in (ended, changes[-1][1]):
            assert (record.reason, record.cause, record.lifetime) == (reason, cause, END - START), seed
            assert (record.usage.cpu_seconds, record.usage.oom_kills) == (5, kills.total(seen)), seed
        assert [kind for kind, _, _ in changes].count("started") == 1, seed
        totals = [each for exporter in exporters for each in exporter.fleet.totals.workloads.values()]
        assert {name: count for each in totals for name, count in vars(each.ended).items() if count} == {reason: 1}
        by_cause = {name: count for each in totals for name, count in vars(each.ended_by_cause).items() if count}
        assert by_cause == ({cause: 1} if cause else {})
        assert sum(each.oom_kills for each in totals) == kills.total(seen), seed
        assert sum(each.oom_child_kills for each in totals) == outlived, seed
        # A crashed exporter may have counted CPU time that it never saved, so the next leaves that out.
        cpu = sum(each.cpu_usage for each in totals)
        assert cpu <= 5 if restart == "crash" else cpu == 5, seed


NOT_SANDBOXES = ("kill", "run", "question")  # these have attributes of the same names


def test_only_the_fleet_changes_a_sandbox():
    package = Path(sandbox_exporter.__file__).parent
    mutators = {name for name in vars(Sandbox) if name.startswith("on_")}
    found = []
    for file in set(package.rglob("*.py")) - set(package.glob("fleet/*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                is_state = node.attr in Sandbox.__slots__ and ast.unparse(node.value) not in NOT_SANDBOXES
                is_assigned = isinstance(node.ctx, ast.Store) and (is_state or "sandbox." in ast.unparse(node))
                is_called = (
                    node.attr in mutators and isinstance(node.ctx, ast.Load) and "sandbox" in ast.unparse(node.value)
                )
                found += [f"{file.name}: {ast.unparse(node)}"] * (is_assigned or is_called)
    assert found == []
