import pytest

from tests.alerting.replay import equals, replay, series
from tests.grafana.viewer import Viewer, interpolate
from tests.support.tree import MIB

WORKLOAD = {"job": "nodes", "instance": "a:1", "owner": "ml", "workload": "swe"}


@pytest.mark.parametrize(
    ("metric", "value", "suggested"),
    [
        ("sandbox_memory_swap_bytes", 0, 320),
        ("sandbox_memory_swap_bytes", 240 * MIB, None),
        ("sandbox_memory_peak_sampled", 1, None),
    ],
)
def test_a_peak_that_may_be_under_the_need_suggests_no_limit(metric, value, suggested):
    inputs = series(metric, value, ((60, 120),), sandbox="box", **WORKLOAD)
    inputs += series("sandbox_memory_limit_bytes", 1024 * MIB, sandbox="box", **WORKLOAD)
    inputs += series("instance_workload:sandbox_fleet_ended:new", reason="Exited", **WORKLOAD)
    for bound in (f"{256 * MIB}.0", f"{65536 * MIB}.0", "+Inf"):
        inputs += series("instance_workload:sandbox_fleet_memory_peak_bytes_bucket:new", le=bound, **WORKLOAD)
    expr = interpolate(Viewer(None, "sandbox-sizing").panel("Suggested memory limits")["targets"][-1]["expr"])
    replay(inputs, equals(600, f"({expr}) / {MIB}", suggested and 100 * suggested))
