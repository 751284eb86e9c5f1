import io

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from sandbox_exporter.analysis.fit import Node
from sandbox_exporter.cli import report_view
from sandbox_exporter.model import CAUSES, REASONS, Record, Size, Usage
from sandbox_exporter.report import page
from sandbox_exporter.report.gather import Gathering, Selection

amounts = st.none() | st.sampled_from([0, 1e-300, 0.3, 2, 1e18])
sizes = st.none() | st.sampled_from([0, 1, 1 << 24, 1 << 30, 1 << 61])
records = st.builds(
    Record,
    id=st.just("a"),
    phase=st.just("terminated"),
    reason=st.sampled_from([None, *REASONS]),
    cause=st.sampled_from([None, None, *CAUSES]),
    started_at=st.just("2027-01-02T10:00:00Z"),
    ended_at=st.sampled_from([None, "2027-01-02T10:00:00Z", "2027-01-02T10:01:00Z"]),
    task=st.sampled_from([None, "a", "b"]),
    size=st.builds(
        Size, cpu=amounts, memory_bytes=sizes, visible_cpus=amounts, cpu_request=amounts, memory_request_bytes=sizes
    ),
    usage=st.builds(
        Usage,
        **dict.fromkeys(("cpu_seconds", "cpu_throttled_seconds", "cpu_mean_cores", "cpu_peak_cores"), amounts),
        **dict.fromkeys(("memory_peak_bytes", "memory_unreclaimable_peak_bytes", "memory_cache_peak_bytes"), sizes),
        exact=st.booleans(),
    ),
)


@given(st.lists(st.tuples(records, st.sampled_from([1, 25])), max_size=3))
def test_any_records_give_a_report_that_can_be_drawn_and_applied(batches):
    runs = [record for record, copies in batches for _ in range(copies)]
    baseline = Gathering(Selection(), binding_share=0.05)
    baseline.read_records("earlier", runs[:1])
    gathering = Gathering(Selection(), binding_share=0.05, by="task", baseline=baseline if runs else None)
    gathering.read_records("any", (msgspec.structs.replace(each, uid=str(n)) for n, each in enumerate(runs)))
    report = gathering.report(0.05, Node(8, 1 << 35))
    assert report.runs == len(runs)
    assert "nan" not in page.render(report)
    Console(file=io.StringIO()).print(report_view.report(report))
    for each in report.workloads:
        assert (each.memory.request_bytes or 0) <= (each.memory.limit_bytes or float("inf"))
        assert (each.cpu.request_cores or 0) <= (each.cpu.limit_cores or float("inf"))
