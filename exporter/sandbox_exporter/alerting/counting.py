"""Counts ends and kills exactly, which `increase()` cannot.

`increase()` misses the first value of a series, and that is where the first kill of a new workload is. So each
evaluation notes every counter, tagged with the exporter's run, and records by how much it passes the last note.
"""

from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import Group, Recording

# How long a kill keeps its alert firing.
RECENT = "5m"
RECENT_SECONDS = 300

_RUN = 'count_values by (job, instance) ("run", max by (job, instance) (sandbox_exporter_start_time_seconds))'
# After its own restart, Prometheus goes on showing series that the exporter's latest run does not have.
_LAST_SCRAPE = "max by (job, instance) (timestamp(sandbox_exporter_start_time_seconds))"


def groups() -> list[Group]:
    oom_ends = f'sum by (owner, workload) ({series.NEW_ENDS}{{reason="OOMKilled"}})'
    events = (
        Recording(series.EXPORTER_RUN, _RUN),
        *_count(series.NEW_ENDS, "sandbox_fleet_ended_total", ", reason"),
        *_count(series.NEW_END_CAUSES, "sandbox_fleet_ended_by_cause_total", ", cause"),
        *_count(series.NEW_KILL_CAUSES, "sandbox_fleet_oom_kills_by_cause_total", ", cause"),
        *_count(series.NEW_KILLS, "sandbox_fleet_oom_kills_total"),
        *_count(series.NEW_CHILD_KILLS, "sandbox_fleet_oom_child_kills_total"),
        Recording(series.LAST_OOM_END, f"timestamp({oom_ends})"),
    )
    histograms = (
        *_count(series.NEW_PEAKS, "sandbox_fleet_memory_peak_bytes_bucket", ", le"),
        *_count(series.NEW_PEAK_RATIOS, "sandbox_fleet_memory_peak_limit_ratio_bucket", ", le"),
        *_count(series.NEW_THROTTLED_RATIOS, "sandbox_fleet_cpu_throttled_ratio_bucket", ", le"),
    )
    return [Group("sandbox-exporter.counts", 5, events), Group("sandbox-exporter.histograms", 30, histograms)]


def _count(new: str, counter: str, labels: str = "") -> list[Recording]:
    noted = new.replace(":new", ":noted")
    # The offset leaves out this evaluation's own samples. A counter with no earlier note is all new if its exporter
    # was being watched or has only just started; otherwise its age is unknown, and it only sets the baseline.
    # Exporters are forgotten before their counters are, so that a long gap never passes for a birth.
    return [
        Recording(
            noted,
            f"""
            max by (job, instance, owner, workload{labels}) (
              {counter} > 0
              and timestamp({counter}) >= on (job, instance) group_left () {_LAST_SCRAPE}
            )
            * on (job, instance) group_left (run)
            {_RUN}
            """,
        ),
        Recording(
            new,
            f"""
            sum without (run) (
              ({noted} - last_over_time({noted}[1h] offset 1s)) >= 0
              or
              {noted} and on (job, instance) (
                present_over_time({series.EXPORTER_RUN}[55m] offset 1s)
                or time() - sandbox_exporter_start_time_seconds < {RECENT_SECONDS}
              )
            ) > 0
            """,
        ),
    ]
