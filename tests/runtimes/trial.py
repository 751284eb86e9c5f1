"""Many short sandboxes under a real runtime, and the verdict on their records."""

import itertools
import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.support import kubelet
from tests.support.exporter import Exporter
from tests.support.witness import Witness
from tools.waiting import eventually

LIMIT = 32 << 20
MOST = 500
# Only a privileged container may do this.
_SET_GROUP_KILL = "echo {} >/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.oom.group"
_ENDINGS = {
    "exit": "sleep {life}; exit {code}",
    "group": _SET_GROUP_KILL.format(1) + "; sleep {life}; tail /dev/zero; sleep 60",
    "child": _SET_GROUP_KILL.format(0) + "; tail /dev/zero; sleep {life}; exit {code}",
    "main": _SET_GROUP_KILL.format(0) + "; sleep {life}; exec tail /dev/zero",
}


class Plan(NamedTuple):
    name: str
    kind: str
    script: str
    code: int

    @property
    def outcome(self):
        """The reason and exit code of its record."""
        return ("OOMKilled", None) if self.code == 137 else ("Exited", self.code)


def plans():
    chance = random.Random(3)
    for number, kind in zip(range(MOST), itertools.cycle(_ENDINGS)):
        code = 137 if kind in ("group", "main") else chance.choice([0, 0, 1, 3, 42])
        life = chance.choice([0.05, 0.1, 0.25, 0.5, 1, 2])
        yield Plan(f"{kind}-{number}", kind, _ENDINGS[kind].format(life=life, code=code), code)


def pod(plan):
    manifest = kubelet.pod(plan.name, plan.script, labels={"app": plan.kind}, memory=str(LIMIT))
    manifest["spec"]["containers"][0]["securityContext"] = {"privileged": plan.kind != "exit"}
    return manifest


def exporter(*arguments, **options):
    """Emulation slows the exporter and the runtime alike, but not the sandboxes' clocks, so it gets a CPU first."""
    return Exporter(*arguments, prefix=["nice", "-n", "-15"], timeout=240, **options)


def run_for(seconds, run_one, *, at_once):
    """Runs plans to their ends, as many as can be started in that time, and gives them."""
    deadline = time.monotonic() + seconds

    def attempt(plan):
        if time.monotonic() < deadline:
            run_one(plan)
            return plan
        return None

    with ThreadPoolExecutor(at_once) as pool:
        return list(filter(None, pool.map(attempt, plans())))


def under_engine(title, engine, serving, cgroup_root, seconds):
    def run_one(plan):
        engine.start(plan.name, plan.script, Memory=LIMIT, Privileged=plan.kind != "exit")
        assert engine.wait(plan.name) == plan.code, plan
        engine.request("DELETE", f"/containers/{plan.name}")

    with Witness(cgroup_root) as witness:
        ran = run_for(seconds, run_one, at_once=3)
        records = final_records(serving, len(ran))
    judge(title, {plan.name: plan for plan in ran}, records, witness, serving.scrape())


def final_records(serving, count):
    def settled():
        records = serving.records()
        return len(records) >= count and all(record["phase"] == "terminated" for record in records)

    try:
        eventually(settled, 40, interval=2)
    except AssertionError:
        print(serving.log())  # `judge` says what is missing
    return serving.records()


def judge(title, planned, records, witness, scrape):
    """`planned` is by the id that each plan's record should have."""
    kept = {"records": records, "kernel": {key: vars(last) for key, last in witness.last.items()}, "plans": planned}
    Path(os.environ["GUEST_OUT"], f"{title}.json").write_text(json.dumps(kept))
    exact = [record for record in records if record["usage"]["exact"]]
    wrong = [
        (record["id"], record["reason"], record["exit_code"], record["message"])
        for record in records
        if record["id"] not in planned or (record["reason"], record["exit_code"]) != planned[record["id"]].outcome
    ]
    stayed, unequal = 0, []
    for record in records:
        last, usage = witness.last.get(record["source"]["container_id"]), record["usage"]
        if last and last.stayed >= 0.1:
            stayed += 1
            ours = (usage["exact"], usage["cpu_seconds"], usage["memory_peak_bytes"], usage["oom_kills"])
            if ours != (True, last.cpu_seconds, last.peak, last.oom_kills):
                unequal.append((record["id"], ours, last))
    print(f"{title}: {len(planned)} sandboxes {dict(Counter(plan.kind for plan in planned.values()))}")
    print(f"records: {len(records)}; right: {len(records) - len(wrong)}; exact: {len(exact)}")
    print(f"reasons from: {dict(Counter(record['reason_source'] for record in records))}")
    print(f"stayed 100 ms: {stayed}; of those, equal to the kernel's last values: {stayed - len(unequal)}")
    kills = scrape.total("sandbox_fleet_oom_kills_total")
    print(f"kills: {kills:g} in the fleet, {sum(each['usage']['oom_kills'] or 0 for each in records)} in records")

    assert len(planned) >= len(_ENDINGS)
    assert sorted(record["id"] for record in records) == sorted(planned)
    assert wrong == []
    assert unequal == []
    assert scrape.total("sandbox_fleet_ended_total") == len(planned)
    assert kills >= sum(plan.kind != "exit" for plan in planned.values())
