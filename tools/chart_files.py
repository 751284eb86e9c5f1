"""The files of the Helm chart that come from code, or from the shipped Alertmanager config."""

import json
import re

import yaml

from tools import ROOT, chart_schema
from tools.chart_schema import CHART

_HEADER = "# Written by `make generate` from alerts/alertmanager/alertmanager.yml.\n"


def files():
    return {
        f"{CHART}/values.schema.json": json.dumps(chart_schema.of_values(), indent=1) + "\n",
        f"{CHART}/files/config.schema.json": json.dumps(chart_schema.of_config(), indent=1) + "\n",
        f"{CHART}/files/routing.yml": _HEADER + yaml.safe_dump(_routing(), sort_keys=False, width=1 << 16),
    }


def _routing():
    shipped = yaml.safe_load((ROOT / "alerts/alertmanager/alertmanager.yml").read_text())
    return _for_operator({"route": shipped["route"]["routes"][0], "inhibit_rules": shipped["inhibit_rules"]})


def _for_operator(part):
    """A route or an inhibition as an AlertmanagerConfig spells it."""
    if isinstance(part, list):
        return [_for_operator(each) for each in part]
    if not isinstance(part, dict):
        return part
    return {
        _key(key): [_matcher(each) for each in value] if key.endswith("matchers") else _for_operator(value)
        for key, value in part.items()
    }


def _key(name):
    return re.sub("_(.)", lambda letter: letter[1].upper(), name.replace("_matchers", "_match"))


def _matcher(text):
    name, kind, value = re.fullmatch(r'(\w+)(=~|!~|!=|=)"(.*)"', text).groups()
    return {"name": name, "matchType": kind, "value": value}
