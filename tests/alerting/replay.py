"""Has promtool run the shipped rules over series that are given as functions of time."""

import functools
import json
import tempfile
from pathlib import Path

import yaml

from tests.alerting.promql import promtool
from tools import ROOT

HOUR, DAY = 3600, 24 * 3600
END = 900
ALWAYS = ((0, 2 * DAY),)
GROUPS = ("sandbox-exporter.workload-ratios", "sandbox-exporter.exporters")


def series(name, value=1, during=ALWAYS, *, stale=True, **labels):
    """`value` may be a function of the time. Without `stale` the series just stops, as when Prometheus does."""

    def sampled(step, end):
        def present(at):
            return any(start <= at < stop for start, stop in during)

        def sample(at):
            if present(at):
                return str(value(at) if callable(value) else value)
            return "stale" if stale and present(at - step) else "_"

        selector = ",".join(f'{key}="{text}"' for key, text in labels.items())
        return {"series": f"{name}{{{selector}}}", "values": " ".join(map(sample, range(0, end + 1, step)))}

    return [sampled]


def scraped(node, play, end, *, step=10, target='job="nodes",instance="a:1"'):
    """What a scrape of a made-up node finds at each step, after `play(time)`."""
    pages = []
    for at in range(0, end + 1, step):
        play(at)
        pages.append(node.scrape() | {"up": 1})
        node.run(step, step=5)

    def sampled(text):
        name, _, labels = text.removesuffix("}").partition("{")
        before = [{}, *pages]
        values = (page.get(text, "stale" if text in last else "_") for last, page in zip(before, pages, strict=False))
        row = {"series": f"{name}{{{target},{labels}}}", "values": " ".join(map(str, values))}
        return lambda *_: row

    return [sampled(text) for text in {text for page in pages for text in page}]


def equals(at, expr, value):
    samples = [] if value is None else [{"labels": "{}", "value": value}]
    return [{"eval_time": f"{at}s", "expr": f"round(sum({expr}) * 100)", "exp_samples": samples}]


@functools.cache
def _groups(names):
    files = [yaml.safe_load((ROOT / f"alerts/{kind}.rules.yml").read_text()) for kind in ("recording", "alerting")]
    return [group for file in files for group in file["groups"] if names is None or group["name"] in names]


def replay(inputs, checks, *, scrape=10, evaluation=30, end=END, groups=GROUPS):
    """With no `groups`, all of them run."""
    order = [group["name"] for group in _groups(groups)]
    case = {
        "interval": f"{scrape}s",
        "input_series": [each(scrape, end) for each in inputs],
        "promql_expr_test": checks,
    }
    test = {"rule_files": ["rules.yml"], "evaluation_interval": f"{evaluation}s", "group_eval_order": order}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.yml").write_text(json.dumps({"groups": _groups(groups)}))
        Path(folder, "test.yml").write_text(json.dumps(test | {"tests": [case]}))
        promtool("test", "rules", Path(folder, "test.yml"))
