"""Where a scope would go, on trees that the tests under a real systemd do not build."""

import os
import subprocess

import pytest

from sandbox_exporter.sources.procfs import Placement
from sandbox_exporter.supervisor import systemd_units
from sandbox_exporter.supervisor.cgroup import Unavailable
from sandbox_exporter.supervisor.systemd_scope import Plan, plan
from sandbox_exporter.supervisor.systemd_units import Surroundings, Unit

USER = "user.slice/user-7.slice"
MANAGER = f"{USER}/user@7.service"


@pytest.fixture
def surroundings(tmp_path, monkeypatch):
    """For user 7, where systemd runs the machine. No program may be started."""
    monkeypatch.setattr(os, "geteuid", lambda: 7)
    monkeypatch.setattr(systemd_units, "_RUNTIME_FOLDER", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", lambda command, **_: pytest.fail(f"it started {command}"))

    def build(caller, files=None):
        for folder in (caller, MANAGER):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return Surroundings(Placement(str(tmp_path), caller))

    return build


@pytest.fixture
def planned(surroundings, monkeypatch):
    monkeypatch.setattr(Unit, "_settings", {})
    return lambda caller, files: plan(surroundings(caller, {"init.scope/cgroup.procs": 1} | files))


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        ("", None),
        ("docker/1f", None),
        ("system.slice/_cpu.service", ("cpu.service", None)),
        ("system.slice/containerd.service/inner.scope", ("containerd.service", None)),
        (f"{MANAGER}/app.slice/tmux.scope/pane", ("tmux.scope", 7)),
        (f"{MANAGER}/by-hand", ("user@7.service", None)),
    ],
)
def test_the_calling_unit(surroundings, caller, expected):
    unit = surroundings(caller).calling_unit()
    assert (unit and (unit.name, unit.user)) == expected


def test_a_systemd_in_a_container_that_sees_the_hosts_cgroups(surroundings):
    top = "system.slice/docker-1f.scope"
    around = surroundings(f"{top}/system.slice/ci.service", {f"{top}/init.scope/cgroup.procs": 1})
    assert around.calling_unit().name == "ci.service"


def test_a_container_with_no_systemd_is_in_no_unit_and_starts_no_program(surroundings, monkeypatch):
    monkeypatch.setattr(systemd_units, "_RUNTIME_FOLDER", "/nonexistent")
    around = surroundings("system.slice/docker-1f.scope")
    assert around.calling_unit() is None
    with pytest.raises(Unavailable, match="cannot be asked"):
        plan(around)


def test_only_what_the_move_leaves_behind_counts(planned):
    session = f"{USER}/session-1.scope"
    files = {f"{USER}/memory.max": 1000, f"{USER}/pids.max": 5, f"{session}/pids.max": 90}
    files |= {f"{session}/cpu.max": "max 100000", f"{session}/io.weight": "default 100", f"{session}/cpu.weight": 500}
    assert planned(session, files) == Plan(7, None, 90)


def test_the_tightest_task_limit_goes_along(planned):
    files = {"ci.slice/pids.max": 40, "ci.slice/a.service/pids.max": 90, "ci.slice/a.service/inner/pids.max": "max"}
    assert planned("ci.slice/a.service/inner", files).tasks == 40


@pytest.mark.parametrize(
    ("name", "content"), [("memory.swap.max", 0), ("io.max", "8:0 rbps=1000 wbps=max"), ("io.weight", "default 10")]
)
def test_a_limit_on_a_slice_that_would_be_left_rules_a_scope_out(planned, name, content):
    with pytest.raises(Unavailable, match=f"would escape the {name} of ci.slice"):
        planned("ci.slice/a.service", {f"ci.slice/{name}": content})


def test_a_unit_whose_restrictions_are_unknown_is_not_left(planned, monkeypatch):
    monkeypatch.setattr(Unit, "_settings", None)
    with pytest.raises(Unavailable, match=r"does not say what restricts session-1\.scope"):
        planned(f"{USER}/session-1.scope", {})
