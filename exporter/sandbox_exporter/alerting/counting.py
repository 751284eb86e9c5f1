"""Counts ends and kills exactly, which `increase()` cannot.

`increase()` misses the first value of a series, and that is where the first kill of a new workload is. So the rules
note every counter, tagged with its exporter's run and its workload's generation, and record by how much it passes the
last note. A note is written only when its counter changes or the last grows old, so an hour of them is cheap to read.
"""

from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import Group, Recording
from sandbox_exporter.alerting.series import NODE, NODE_WORKLOAD, TARGET

# How long a kill keeps its alert firing.
RECENT = "5m"
RECENT_SECONDS = 300

_STARTED = "sandbox_exporter_start_time_seconds"
# After its own restart, Prometheus goes on showing series that the exporter's latest run does not have.
_LAST_SCRAPE = f"max by ({TARGET}) (timestamp({_STARTED}))"
_RUN = f'count_values by ({NODE}) ("run", max by ({NODE}) ({_STARTED}))'
_OOM = {"reason": "OOMKilled"}


def groups() -> list[Group]:
    """Only what can fire an alert on a kill is counted every 5 s."""
    oom_ends = f'sum by ({series.WORKLOAD}) ({series.NEW_ENDS}{{reason="OOMKilled"}})'
    kills = (
        Recording(series.EXPORTER_RUN, _RUN),
        _watched("kills"),
        *_count("kills", series.NEW_ENDS, "ended", "reason", 'reason="OOMKilled"', _OOM),
        *_count("kills", series.NEW_END_CAUSES, "ended_by_cause", "cause"),
        *_count("kills", series.NEW_KILL_CAUSES, "oom_kills_by_cause", "cause"),
        *_count("kills", series.NEW_KILLS, "oom_kills"),
        *_count("kills", series.NEW_CHILD_KILLS, "oom_child_kills"),
        Recording(series.LAST_OOM_END, f"timestamp({oom_ends})"),
    )
    ends = (
        _watched("ends"),
        *_count("ends", series.NEW_ENDS, "ended", "reason", 'reason!="OOMKilled"'),
        *_count("ends", series.NEW_NEED_UNKNOWN, "ended_need_unknown"),
        *_count("ends", series.NEW_PEAKS, "ended_by_peak", "up_to"),
        *_count("ends", series.NEW_PEAK_RATIOS, "ended_by_peak_ratio", "up_to"),
        *_count("ends", series.NEW_THROTTLED_RATIOS, "ended_by_throttling", "up_to"),
    )
    return [Group("sandbox-exporter.counts", 5, kills), Group("sandbox-exporter.ends", 30, ends)]


def _watched(group: str) -> Recording:
    """A note, every five minutes, that this group of rules has seen an exporter's counters."""
    noted = f'present_over_time({series.EXPORTER_WATCHED}{{group="{group}"}}[5m])'
    return Recording(
        series.EXPORTER_WATCHED, f"group by ({NODE}) ({_STARTED}) unless on ({NODE}) {noted}", {"group": group}
    )


def _fresh(selector: str) -> str:
    return f"{selector} > 0 and timestamp({selector}) >= on ({TARGET}) group_left () {_LAST_SCRAPE}"


def _count(
    group: str, new: str, name: str, label: str = "", matcher: str = "", labels: dict[str, str] | None = None
) -> list[Recording]:
    """`labels` tells two rules of one name apart, as promtool wants."""
    only = f"{{{matcher}}}" if matcher else ""
    counter, notes = f"sandbox_fleet_{name}_total{only}", new.replace(":new", ":noted")
    noted = notes + only
    generation = f"max by ({NODE_WORKLOAD}) ({_fresh('sandbox_fleet_generation')})"
    now = f"""(
              max by ({NODE_WORKLOAD}{label and f", {label}"}) ({_fresh(counter)})
              * on ({NODE}) group_left (run) {_RUN}
              * on ({NODE_WORKLOAD}) group_left (generation) (
                count_values by ({NODE_WORKLOAD}) ("generation", {generation})
                or on ({NODE_WORKLOAD}) group by ({NODE_WORKLOAD}) ({counter})
              )
            )"""
    first = []
    if group == "kills":
        # Few of these counters are above 0, so recording those is cheaper than reading them all twice.
        first = [Recording(new.replace(":new", ":current"), f"\n            {now}", labels or {})]
        now = first[0].name + only
    # The offset leaves out this evaluation's own samples. A counter with no earlier note is all new if its exporter
    # was being watched or has only just started; otherwise its age is unknown, and it only sets the baseline.
    # Exporters are forgotten before their counters are, so that a long gap never passes for a birth.
    return [
        *first,
        Recording(
            notes,
            f"""
            {now}
            unless
            {now} == last_over_time({noted}[10m])
            """,
            labels or {},
        ),
        Recording(
            new,
            f"""
            sum without (run, generation) (
              ({noted} - last_over_time({noted}[75m] offset 1s)) >= 0
              or
              {noted} and on ({NODE}) (
                present_over_time({series.EXPORTER_WATCHED}{{group="{group}"}}[1h] offset 1s)
                or time() - {_STARTED} < {RECENT_SECONDS}
              )
            ) > 0
            """,
            labels or {},
        ),
    ]
