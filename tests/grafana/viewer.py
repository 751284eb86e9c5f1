"""Runs the committed dashboards' queries as Grafana would, for want of its server."""

import json
import re
import time

from tools import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))}
SPAN, STEP = 600, 15
_BUILT_IN = {"__range": f"{SPAN}s", "__interval": f"{STEP}s", "__rate_interval": "40s"}


def interpolate(expr, **chosen):
    """Unchosen variables are "All". A chosen value is escaped as the Prometheus data source does by default."""

    def value(match):
        if match[1] == "sandbox":  # a text box
            return chosen.get("sandbox", "").replace("\\", "\\\\")
        if match[1] in chosen:
            return re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", chosen[match[1]].replace("\\", "\\" * 4))
        return _BUILT_IN.get(match[1], ".*" if match[1] in ("cluster", "node") else ".+")

    return re.sub(r"\$(_*[a-z][a-z_]*)\b", value, expr)


def variable_query(variable):
    """The query of a variable, and the label whose values it lists."""
    found = re.fullmatch(r"label_values\((.+), (\w+)\)|query_result\((.+)\)", variable["query"])
    return (found[1], found[2]) if found[1] else (found[3], "sandbox")


class Viewer:
    def __init__(self, prometheus, uid, **chosen):
        self._prometheus, self._chosen = prometheus, chosen
        self.dashboard = DASHBOARDS[uid]
        if uid == "sandbox-one":
            self._chosen["id"] = next(iter(self.options("id")), "")

    def options(self, name):
        (variable,) = (each for each in self.dashboard["templating"]["list"] if each["name"] == name)
        selector, label = variable_query(variable)
        query = interpolate(selector, **self._chosen)
        if variable["query"].startswith("query_result"):
            return [labels[label] for labels, _ in self._prometheus.query(query)]
        return self._prometheus.get(f"label/{label}/values", **{"match[]": query})

    def run(self, expr, *, instant):
        """Pairs of labels and points."""
        query = interpolate(expr, **self._chosen)
        if instant:
            return [(labels, [(0, value)]) for labels, value in self._prometheus.query(query)]
        end = time.time() // STEP * STEP
        rows = self._prometheus.post("query_range", query=query, start=end - SPAN, end=end, step=STEP)["result"]
        return [(row["metric"], [(at, float(value)) for at, value in row["values"]]) for row in rows]

    def panel(self, title):
        """The first whose title starts so."""
        return next(each for each in self.dashboard["panels"] if each["title"].startswith(title))

    def lines(self, title):
        """Each legend's values, oldest first."""
        return {
            re.sub(r"\{\{(\w+)\}\}", lambda match, labels=labels: labels[match[1]], target.get("legendFormat", "")): [
                value for _, value in points
            ]
            for target in self.panel(title)["targets"]
            for labels, points in self.run(target["expr"], instant=target["instant"])
        }

    def latest(self, title):
        return {legend: values[-1] for legend, values in self.lines(title).items()}

    def stat(self, title):
        return self.latest(title).get("")

    def table(self, title):
        """Rows of labels and named columns, merged on their labels."""
        panel = self.panel(title)
        titles = panel["transformations"][-1]["options"]["renameByName"].values()
        rows = {}
        for target, column in zip(panel["targets"], titles, strict=True):
            for labels, points in self.run(target["expr"], instant=True):
                rows.setdefault(frozenset(labels.items()), dict(labels))[column] = points[0][1]
        return list(rows.values())

    def marks(self):
        (annotation,) = self.dashboard["annotations"]["list"]
        return [value for _, points in self.run(annotation["expr"], instant=False) for _, value in points]
