"""Lays out the dashboards and writes them as JSON."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import fleet, panels, sandbox, scaling, sizing, spec
from grafana.generator import queries as q
from grafana.generator.sdk import model
from sandbox_exporter.config import Thresholds

_TAG = "sandbox-exporter"
_GRID_WIDTH = 24


def files(thresholds: Thresholds | None = None) -> dict[str, str]:
    """The committed dashboards, by their path from the top of the repository."""
    described = (module.dashboard(thresholds or Thresholds()) for module in (fleet, sandbox, sizing, scaling))
    return {
        f"grafana/dashboards/{board.uid}.json": json.dumps(_build(board), cls=JSONEncoder, indent=2) + "\n"
        for board in described
    }


def _build(board: spec.Dashboard) -> model.Dashboard:
    others = model.DashboardLink(
        title="Sandboxes", type_val=model.DashboardLinkType.DASHBOARDS, tags=[_TAG], include_vars=True, keep_time=True
    )
    # Marks carry no names, because Grafana shows their text as HTML.
    marks = model.AnnotationQuery(
        name="OOM kills",
        datasource=panels.datasource(),
        icon_color="red",
        expr=board.oom_marks,
        step="15s",
        title_format="OOM kill",
    )
    # The SDK's default hides them in a menu.
    others.placement = marks.placement = None  # type: ignore[assignment]
    return model.Dashboard(
        uid=board.uid,
        title=board.title,
        description=board.about,
        tags=[_TAG],
        editable=False,
        graph_tooltip=model.DashboardCursorSync.CROSSHAIR,
        time=model.DashboardDashboardTime(board.since, "now"),
        refresh="30s",
        links=[others],
        templating=model.DashboardDashboardTemplating(_variables(board)),
        annotations=model.AnnotationContainer([marks]),
        panels=list(_lay_out(board.rows)),
    )


def _lay_out(rows: tuple[spec.Row, ...]) -> list[model.Panel]:
    built: list[model.Panel] = []
    top = 0
    for row in rows:
        edges = [round(n * _GRID_WIDTH / len(row.panels)) for n in range(len(row.panels) + 1)]
        for panel, left, right in zip(row.panels, edges, edges[1:], strict=False):
            built.append(
                panels.build(panel, len(built) + 1, model.GridPos(h=row.height, w=right - left, x=left, y=top))
            )
        top += row.height
    return built


def _variables(board: spec.Dashboard) -> list[model.VariableModel]:
    def safe(label: str) -> str:
        return f"{label}=~{panels.SAFE_NAME}"

    variables = [
        model.VariableModel(model.VariableType.DATASOURCE, "datasource", "Data source", query="prometheus"),
        _variable("job", "sandbox_exporter_build_info"),
        _variable("cluster", 'sandbox_exporter_build_info{job=~"$job"}', may_be_absent=True),
        _variable("node", 'sandbox_exporter_build_info{job=~"$job", cluster=~"$cluster"}', may_be_absent=True),
        _variable("instance", 'sandbox_exporter_build_info{job=~"$job", cluster=~"$cluster", node=~"$node"}'),
        _variable("owner", q.of_nodes("sandbox_fleet_running", safe("owner"))),
        _variable("workload", q.of_owners("sandbox_fleet_running", safe("workload"))),
    ]
    return [*variables, *(_sandbox_variables() if board.picks_sandbox else ())]


def _sandbox_variables() -> list[model.VariableModel]:
    """A list of every id in the time range would be far too long, so the list holds those that match a text box."""
    matches = (
        q.of_workloads("sandbox_info", f'{label}="$sandbox"', f'{label}!=""', f"sandbox=~{panels.SAFE_NAME}")
        for label in ("sandbox", "pod")
    )
    found = " or ".join(f"last_over_time({selector}[$__range])" for selector in matches)
    ids = _list("id", f"query_result(group by (sandbox) ({found}))", all_value=None)
    ids.label, ids.regex = "Matches", '/sandbox="([^"]+)"/'
    return [model.VariableModel(model.VariableType.TEXTBOX, "sandbox", "Id or pod", query=""), ids]


def _variable(label: str, selector: str, *, may_be_absent: bool = False) -> model.VariableModel:
    return _list(label, f"label_values({selector}, {label})", all_value=".*" if may_be_absent else ".+")


def _list(name: str, query: str, all_value: str | None) -> model.VariableModel:
    return model.VariableModel(
        model.VariableType.QUERY,
        name,
        name.title(),
        query=query,
        definition=query,
        datasource=panels.datasource(),
        refresh=model.VariableRefresh.ON_TIME_RANGE_CHANGED,
        sort=model.VariableSort.ALPHABETICAL_ASC,
        multi=True,  # which is also what makes Grafana escape the value for a regular expression
        include_all=True,
        all_value=all_value,
        current=model.VariableOption(text=["All"], value=["$__all"]),
    )
