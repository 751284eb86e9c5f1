"""The real commands, started from the arguments, environment and secrets that the chart renders."""

import pytest

from tests.deploy import pods
from tests.deploy.shipped import chart, only
from tests.support.tree import Tree
from tools.waiting import eventually


def test_a_running_exporter_takes_a_changed_token_and_keeps_the_old_one_for_a_while(tmp_path):
    objects = chart("--set=dashboards.enabled=false")
    old = pods.content(objects, "Secret", "sandbox-exporter")["token"]
    exporter = pods.Pod(only("DaemonSet", objects), objects, tmp_path)
    Tree(tmp_path / "cgroup").add("kubepods")
    with exporter.start():
        assert "sandbox_exporter_build_info" in exporter.get("/metrics", old)
        with pytest.raises(AssertionError, match="401"):
            exporter.get("/metrics", "new")
        pods.project(tmp_path / "token", {"token": "new"})
        eventually(lambda: exporter.get("/metrics", "new"))
        assert exporter.get("/metrics", old)
