"""Turns a panel's description into the foundation SDK's model of it."""

from string import ascii_uppercase

from grafana_foundation_sdk.cog.variants import Dataquery

from grafana.generator import spec
from grafana.generator.queries import with_node_names
from grafana.generator.sdk import bargauge, common, model, prometheus, stat, table, timeseries

# Grafana does not always escape a double quote when it puts a variable into a query, so a name that has one is
# shown, but never becomes a variable's value. This is a PromQL string.
SAFE_NAME = r'''"([^\"\\n]+)"'''
# It also decodes a link again after encoding it, so a name that would then add to the address gets no link.
_LINKABLE_NAME = r'''"([^\"\\n\\\\&#%+]+)"'''
_REASON_COLOURS = {"OOMKilled": "red", "Exited": "green", "Timeout": "orange", "Failed": "purple", "Lost": "yellow"}


def datasource() -> common.DataSourceRef:
    return common.DataSourceRef(type_val="prometheus", uid="${datasource}")


def build(panel: spec.Panel, number: int, place: model.GridPos) -> model.Panel:
    fields = model.FieldConfig(unit=panel.unit, no_value=panel.empty, thresholds=_steps(panel.levels, "green"))
    built = model.Panel(
        id_val=number,
        title=panel.title,
        description=panel.about,
        datasource=datasource(),
        grid_pos=place,
        field_config=model.FieldConfigSource(defaults=fields),
    )
    match panel:
        case spec.Stat():
            _stat(panel, built, fields)
        case spec.Graph():
            _graph(panel, built, fields)
        case spec.Bars():
            _bars(panel, built, fields)
        case spec.Table():
            _table(panel, built, fields)
    return built


def _steps(levels: spec.Levels, base: str) -> model.ThresholdsConfig:
    steps = [model.Threshold(None, base), *(model.Threshold(value, colour) for value, colour in levels)]
    return model.ThresholdsConfig(model.ThresholdsMode.ABSOLUTE, steps)


def _targets(lines: list[spec.Line], *, instant: bool, as_table: bool = False) -> list[Dataquery]:
    return [
        prometheus.Dataquery(
            ref_id=ascii_uppercase[n],
            datasource=datasource(),
            expr=line.expr,
            legend_format=line.legend or None,
            instant=instant,
            range_val=not instant,
            format_val=prometheus.PromQueryFormat.TABLE if as_table else prometheus.PromQueryFormat.TIME_SERIES,
        )
        for n, line in enumerate(lines)
    ]


def _override(built: model.Panel, matcher: str, option: str, properties: dict[str, object]) -> None:
    assert built.field_config is not None
    built.field_config.overrides.append(
        model.DashboardFieldConfigSourceOverrides(
            matcher=model.MatcherConfig(matcher, option),
            properties=[model.DynamicConfigValue(name, value) for name, value in properties.items()],
        )
    )


def _fixed(colour: str) -> model.FieldColor:
    return model.FieldColor(model.FieldColorModeId.FIXED, colour)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions(calcs=["lastNotNull"])


def _stat(panel: spec.Stat, built: model.Panel, fields: model.FieldConfig) -> None:
    built.type_val = "stat"
    built.targets = _targets([spec.Line(f"{{{{{panel.label}}}}}" if panel.label else "", panel.expr)], instant=True)
    built.options = stat.Options(
        reduce_options=_last_value(),
        graph_mode=common.BigValueGraphMode.NONE,
        color_mode=common.BigValueColorMode.BACKGROUND if panel.levels else common.BigValueColorMode.NONE,
        text_mode=common.BigValueTextMode.NAME if panel.label else common.BigValueTextMode.VALUE,
    )
    # No data takes the base colour, which must not say that all is well.
    fields.thresholds = _steps(((0, "green"), *panel.levels), "transparent")


def _graph(panel: spec.Graph, built: model.Panel, fields: model.FieldConfig) -> None:
    built.type_val = "timeseries"
    built.targets = _targets(list(panel.lines), instant=False)
    built.options = timeseries.Options(
        legend=common.VizLegendOptions(common.LegendDisplayMode.LIST, common.LegendPlacement.BOTTOM, show_legend=True),
        tooltip=common.VizTooltipOptions(common.TooltipDisplayMode.MULTI, common.SortOrder.DESCENDING),
    )
    fields.min_val = 0
    fields.color = model.FieldColor(model.FieldColorModeId.PALETTE_CLASSIC)
    style = common.GraphThresholdsStyleMode.DASHED if panel.levels else common.GraphThresholdsStyleMode.OFF
    fields.custom = common.GraphFieldConfig(
        draw_style=common.GraphDrawStyle.BARS if panel.events else common.GraphDrawStyle.LINE,
        fill_opacity=80 if panel.events else 40 if panel.stacked else 0,
        stacking=common.StackingConfig(common.StackingMode.NORMAL if panel.stacked else common.StackingMode.NONE),
        thresholds_style=common.GraphThresholdsStyleConfig(style),
    )
    if panel.events:
        built.interval, built.max_data_points = "30s", 120
        fields.decimals = 0
    for letter, line in zip(ascii_uppercase, panel.lines, strict=False):
        if line.is_limit:
            dashed = {"custom.lineStyle": common.LineStyle("dash", [10, 10]), "custom.fillOpacity": 0}
            apart = {"custom.stacking": common.StackingConfig(common.StackingMode.NONE), "color": _fixed("red")}
            _override(built, "byFrameRefID", letter, {**dashed, **apart})
        if line.legend == "{{reason}}":
            for reason, colour in _REASON_COLOURS.items():
                _override(built, "byName", reason, {"color": _fixed(colour)})


def _bars(panel: spec.Bars, built: model.Panel, fields: model.FieldConfig) -> None:
    built.type_val = "bargauge"
    built.targets = _targets(list(panel.lines), instant=True)
    built.options = bargauge.Options(
        reduce_options=_last_value(),
        display_mode=common.BarGaugeDisplayMode.BASIC,
        orientation=common.VizOrientation.VERTICAL,
        show_unfilled=False,
    )
    fields.min_val, fields.decimals, fields.color = 0, 0, _fixed("blue")


def _table(panel: spec.Table, built: model.Panel, fields: model.FieldConfig) -> None:
    built.type_val = "table"
    first = panel.columns[0]
    built.targets = _targets(
        [spec.Line("", _cells(panel, n)) for n in range(len(panel.columns))], instant=True, as_table=True
    )
    built.options = table.Options(
        sort_by=[common.TableSortByFieldState(first.title, desc=True)] if panel.shows_values else [],
        cell_height=common.TableCellHeight.SM,
    )
    fields.custom = common.TableFieldOptions(filterable=True)
    values = ["Value"] if len(panel.columns) == 1 else [f"Value #{letter}" for letter in ascii_uppercase]
    titles = {value: column.title for value, column in zip(values, panel.columns, strict=False)}
    organise = {
        "excludeByName": dict.fromkeys(["Time", *(() if panel.shows_values else titles)], True),
        "indexByName": {name: n for n, name in enumerate([*panel.keys, *titles])},
        "renameByName": titles,
    }
    built.transformations = [
        model.DataTransformerConfig("merge", options={}),
        model.DataTransformerConfig("organize", options=organise),
    ]
    for column in panel.columns if panel.shows_values else ():
        look: dict[str, object] = {"unit": column.unit, "noValue": "-"}
        if column.levels:
            look |= {"thresholds": _steps(column.levels, "text"), "custom.cellOptions": {"type": "color-text"}}
        _override(built, "byName", column.title, look)
    for key in panel.keys:
        # Or a name made of digits would be shown as a number with the panel's unit.
        _override(built, "byName", key, {"unit": "string", "noValue": "-", **_link(panel, key)})
    if panel.link:
        _override(built, "byName", "link", {"custom.hidden": True, "unit": "string", "noValue": ""})


def _cells(panel: spec.Table, index: int) -> str:
    """A column's query, cut to the table's rows and labels, so that the columns merge."""
    keys = ", ".join(panel.keys)
    first, expr = (panel.columns[n].expr for n in (0, index))
    if "node" in panel.keys:
        first, expr = with_node_names(first), with_node_names(expr)
    if index:
        expr = f"({expr}) and on ({keys}) ({first})"
    expr = f"max by ({keys}) ({expr})"
    return f'label_replace({expr}, "link", "$1", "{panel.link[0]}", {_LINKABLE_NAME})' if panel.link else expr


def _link(panel: spec.Table, key: str) -> dict[str, object]:
    if not panel.link or key != panel.link[0]:
        return {}
    url = (
        f"/d/{panel.link[1]}?${{__url_time_range}}&${{datasource:queryparam}}&${{job:queryparam}}"
        f"&${{cluster:queryparam}}&var-{key}=${{__data.fields.link:percentencode}}"
    )
    return {"links": [{"title": f"Open this {key}", "url": url}]}
