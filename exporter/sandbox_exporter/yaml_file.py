"""Reads a YAML file into a typed structure, with errors that name the key and the remedy."""

import difflib
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from sandbox_exporter import units
from sandbox_exporter.config import Bytes, Cores, Seconds
from sandbox_exporter.errors import UserError
from sandbox_exporter.text import spelt_as_in

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 500_000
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
        return msgspec.convert(
            _with_choices_as_spelt(document or {}, inspect.type_info(shape)), shape, strict=False, dec_hook=_quantity
        )
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: {error.problem}; mend the YAML there") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML text; save it as UTF-8") from error
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: {_explain(str(error), shape)}") from error


def _parse(content: bytes) -> Any:
    """Checks the size first, as it will be once every alias has been replaced by what it names."""
    size, sizes, unclosed = 0, {}, []
    for event in yaml.parse(content, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            sizes[event.anchor] = MAX_VALUES  # for an alias inside what it names
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = size - before
        size += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unclosed) > MAX_DEPTH:
            raise _problem(f"nested over {MAX_DEPTH} deep", event.start_mark)
        if size > MAX_VALUES:
            raise _problem(f"over {MAX_VALUES:,} values, counting those that aliases repeat", event.start_mark)
    return yaml.load(content, _Loader)


def _problem(text: str, place: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=place)


class _Loader(yaml.BaseLoader):
    """Keeps every scalar as text, so that the target's type decides: YAML alone reads `010` as 8 and `no` as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key is a list or a mapping", key.start_mark)
            if key.value in own:
                raise _problem(f"the key {key.value!r} is there twice", key.start_mark)
            own[key.value] = self.construct_object(value, deep)
        merged = own.pop("<<", [])
        for mapping in merged if isinstance(merged, list) else [merged]:
            if not isinstance(mapping, dict):
                raise _problem("`<<` takes a mapping, or a list of mappings", node.start_mark)
            own = mapping | own
        # A key with no value, such as a section whose lines are commented out, keeps its default.
        return {key: value for key, value in own.items() if value not in ("", "~", "null")}


def _with_choices_as_spelt(value: Any, kind: inspect.Type) -> Any:
    """A choice, such as `notable`, may be in any letter case."""
    if isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        return spelt_as_in(map(str, kind.values), value) or value
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        return {
            key: _with_choices_as_spelt(each, fields[key]) if key in fields else each for key, each in value.items()
        }
    if isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        return [_with_choices_as_spelt(each, kind.item_type) for each in value]
    return value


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
