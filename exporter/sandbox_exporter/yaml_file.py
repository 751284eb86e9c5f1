"""Reads a YAML file into a typed structure, with errors that name the key and the remedy."""

import difflib
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import yaml

from sandbox_exporter import units
from sandbox_exporter.config import Bytes, Cores, Seconds
from sandbox_exporter.errors import UserError

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
_QUANTITIES: dict[type, Callable[[str], float]] = {
    Bytes: units.parse_size,
    Seconds: units.parse_duration,
    Cores: units.parse_cores,
}


def load(path: str, shape: type[T]) -> T:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from error
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over {units.format_size(MAX_BYTES)}; is it the right file?")
    try:
        document = _parse(content)
        return msgspec.convert(document or {}, shape, strict=False, dec_hook=_quantity)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: {error.problem}; mend the YAML there") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML text; save it as UTF-8") from error
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: {_explain(str(error), shape)}") from error


def _parse(content: bytes) -> Any:
    depth = 0
    for event in yaml.parse(content, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} deep", problem_mark=event.start_mark)  # type: ignore[arg-type]
    return yaml.load(content, _Loader)


class _Loader(yaml.BaseLoader):
    """Keeps every scalar as text, so that the target's type decides: YAML alone reads `010` as 8 and `no` as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is there twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        # A key with no value, such as a section whose lines are commented out, keeps its default.
        node.value = [(key, value) for key, value in node.value if value.value not in ("", "~", "null")]
        return super().construct_mapping(node, deep)


def _quantity(kind: type, value: object) -> object:
    if not isinstance(value, str):
        raise ValueError("expected one value with its unit")
    return kind(_QUANTITIES[kind](value))


def _explain(problem: str, shape: type) -> str:
    message, _, place = problem.partition(" - at `$")
    place = place.strip(".`")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL)
    if not unknown:
        return f"{place or 'the top level'}: {message.replace('`str`', 'text').replace('`object`', 'a mapping')}"
    known = _keys_at(shape, place)
    close = difflib.get_close_matches(unknown[1].lower(), known, n=1)
    remedy = f"did you mean {close[0]}?" if close else f"the keys there are {', '.join(known)}"
    return f"unknown key {unknown[1]!r}{f' under {place}' if place else ''}; {remedy}"


def _keys_at(shape: type, place: str) -> list[str]:
    info: Any = msgspec.inspect.type_info(shape)
    for step in re.findall(r"\w+|\[[^]]*\]", place):
        if step.startswith("["):
            info = getattr(info, "value_type", None) or info.item_type
        else:
            info = next(field.type for field in info.fields if field.encode_name == step)
        if isinstance(info, msgspec.inspect.UnionType):
            info = info.types[0]
    return [field.encode_name for field in info.fields]
