"""JSON Schemas for the Helm chart: of its values, from values.yaml, and of the config file, from `Config`."""

import yaml
from msgspec import inspect

from sandbox_exporter import units
from sandbox_exporter.config import Bytes, Config, Cores, Seconds
from tools import ROOT

CHART = "deploy/helm/sandbox-exporter"

_SCALAR = {"type": ["string", "number", "boolean"]}
_TEXT_MAP = {"type": "object", "additionalProperties": _SCALAR}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_OBJECT = {"type": "object"}
_AUTO = {"enum": ["auto", True, False]}
_URL = {"type": "string", "pattern": r"^(https?://[^\s{}#'\"`]+)?$"}
_SHA256 = "[0-9a-fA-F]{64}"
_TOKEN = {
    "name": {"type": "string", "minLength": 1, "maxLength": 100},
    "sha256": {"type": "string", "pattern": f"^{_SHA256}$"},
    "role": {"enum": ["read", "annotate", "admin", "node"]},
    "owners": _TEXTS,
}
_POSITIVE = r"(0*[1-9][0-9]*(\.[0-9]*)?|0*\.[0-9]*[1-9][0-9]*)"


def _section(properties, **more):
    return {"type": "object", "additionalProperties": False, "properties": properties, **more}


# By the end of a value's path. Any other value has the type of its default, and a mapping has only its default's keys.
_SPECIAL = {
    (".extraArgs", ".select.namespaces", ".select.containers", ".podTargetLabels", ".hosts"): _TEXTS,
    ("labels", "Labels", "annotations", "Annotations"): _TEXT_MAP,
    (".resources", ".nodeSelector", ".global"): _OBJECT,
    (".podMonitor.enabled", ".prometheusRule.enabled"): _AUTO,
    ("Url",): _URL,
    (".image.pullPolicy",): {"enum": ["Always", "IfNotPresent", "Never"]},
    (".image.digest",): {"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"},
    (".records.hostPath",): {"type": "string", "pattern": "^(/.+)?$"},
    (".updateStrategy.type",): {"enum": ["RollingUpdate", "OnDelete"]},
    (".maxUnavailable",): {"type": ["string", "integer"]},
    (".maxSurge",): {"enum": [0, "0%"]},
    # Kubernetes would read an empty list as "everyone".
    (".from",): {"type": "array", "minItems": 1},
    ("Ports", ".ports"): {"type": "array", "minItems": 1, "items": {"type": "integer"}},
    (".podMonitor.interval",): {"type": "string", "pattern": "^[0-9]+[sm]$"},
    (".podMonitor.scrapeTimeout",): {"type": "string", "pattern": "^([0-9]+[sm])?$"},
    (".prometheusRule.disabled",): {"type": "object", "additionalProperties": {"type": "boolean"}},
    (".hub.nodeToken.sha256",): {"type": "string", "pattern": f"^({_SHA256})?$"},
    (".hub.podIPFamily",): {"enum": ["", "IPv4", "IPv6"]},
    (".hub.tokens",): {"type": "array", "items": _section(_TOKEN, required=["name", "sha256", "role"])},
    (".alertmanagerConfig.namespaces",): {
        "type": "object",
        "additionalProperties": _section({"receiver": _OBJECT, "pager": _OBJECT}, required=["receiver"]),
    },
}
_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


def of_values():
    return _of_value(yaml.safe_load((ROOT / CHART / "values.yaml").read_text()), "")


def _of_value(default, path):
    if path == ".config":
        return of_config() | {"type": ["object", "string", "null"]}
    if path == ".hub.config":
        return of_config()
    for endings, schema in _SPECIAL.items():
        if path.endswith(endings):
            return schema
    if isinstance(default, dict) and default:
        return _section({key: _of_value(value, f"{path}.{key}") for key, value in default.items()})
    return {"type": _TYPES[type(default)]}


def of_config():
    """It accepts what the exporter does: a number may be text, and a key with no value keeps its default."""
    return _of_type(inspect.type_info(Config))


def _of_type(kind):
    match kind:
        case inspect.StructType():
            fields = {field.encode_name: _of_type(field.type) for field in kind.fields}
            return _section(fields, type=["object", "null"])
        case inspect.DictType():
            return {"type": ["object", "null"], "additionalProperties": _of_type(kind.value_type)}
        case inspect.VarTupleType() | inspect.ListType():
            return {"type": ["array", "null"], "items": _of_type(kind.item_type)}
        case inspect.UnionType(types=(only, inspect.NoneType())):
            return _of_type(only)
        case inspect.LiteralType():
            return {"enum": [*kind.values, None]}
        case inspect.BoolType():
            return {"enum": [True, False, "true", "false", None]}
        case inspect.IntType():
            return _number("integer", "-?[0-9]+", "a whole number", minimum=kind.ge, maximum=kind.le)
        case inspect.FloatType():
            return _number("number", r"-?[0-9]+(\.[0-9]+)?", "a number", minimum=kind.ge, maximum=kind.le)
        case inspect.CustomType() if kind.cls is Bytes:
            pattern = f"{_amount(units._SIZE_UNITS)}|[1-9][0-9]{{6,}}"
            return _number("number", pattern, "a size such as 512Mi", minimum=units.MIB)
        case inspect.CustomType() if kind.cls is Seconds:
            pattern = rf"({_amount(units._DURATION_UNITS)}\s*)+|{_POSITIVE}"
            return _number("number", pattern, "a duration such as 90s", minimum=0.001)
        case inspect.CustomType() if kind.cls is Cores:
            pattern = f"{_amount(units._CPU_UNITS)}|{_POSITIVE}"
            return _number("number", pattern, "a CPU amount such as 500m", minimum=0.001)
    return {"type": [*_SCALAR["type"], "null"]}


def _amount(spellings):
    return rf"{_POSITIVE}\s*({'|'.join(filter(None, spellings))})"


def _number(name, pattern, description, **bounds):
    given = {key: bound for key, bound in bounds.items() if bound is not None}
    return {"type": [name, "string", "null"], "pattern": f"(?i)^({pattern})$", "description": description, **given}
