"""Reads a file of records, rollouts or recorded snapshots. Its first good line says which it is."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.report import rollouts
from sandbox_exporter.report.recordings import Reading
from sandbox_exporter.report.rollouts import Rollout
from sandbox_exporter.store import jsonl

Entry = Excerpt | Rollout | Reading
Found = tuple[Entry, bool]  # what a line holds, and whether that is an element of a list
NOUNS: dict[type[Entry], str] = {Excerpt: "record", Rollout: "rollout", Reading: "snapshot"}
_MOST_BAD_FIRST_LINES = 1000


class Parser:
    def __init__(self) -> None:
        self.kind: type[Entry] | None = None
        self.decoder: msgspec.json.Decoder[Entry] | None = None

    def parse(self, line: memoryview) -> Entry | None:
        """None for a blank line. Raises ValueError, with a reason that never quotes the line."""
        if self.decoder:
            try:
                entry = self.decoder.decode(line)
                if not isinstance(entry, Rollout) or entry.ng_agent_observations or entry.task:
                    return entry
            except (ValueError, RecursionError):
                pass  # the careful way below takes it, or says why not
        row = _loaded(bytes(line))
        if row is None:
            return None
        kind = _kind_of(row)
        if self.kind and kind is not self.kind:
            raise ValueError(f"a {NOUNS[kind]} among {NOUNS[self.kind]}s; give each kind its own file")
        try:
            entry = msgspec.convert(row, kind, strict=False)
            msgspec.json.encode(entry)  # half a surrogate pair may be in a transcript, but not in a name
        except ValueError as error:
            raise ValueError(f"not a valid {NOUNS[kind]}: {str(error)[:200]}") from error
        if not self.kind:
            self.kind, self.decoder = kind, msgspec.json.Decoder(kind, strict=False)
        return entry


def entries(
    path: str, complain: Callable[[int, str], None], advance: Callable[[int], None] = lambda _: None
) -> Iterator[Found]:
    """Each good line. `complain` gets the number and the fault of each bad one."""
    parser, number, bad, any_good = Parser(), 0, 0, False
    try:
        for number, line in enumerate(jsonl.lines(path, advance), start=1):
            if parser.kind is Excerpt and parser.decoder:  # records are short and many, so they skip the steps below
                try:
                    yield parser.decoder.decode(line), False
                    continue
                except (ValueError, RecursionError):
                    pass
            for value in _values(line):
                try:
                    entry = parser.parse(value)
                except ValueError as error:
                    complain(number, str(error))
                    bad += 1
                    if bad == _MOST_BAD_FIRST_LINES and not any_good:
                        raise jsonl.Damaged("no line so far was usable") from error
                    continue
                if entry is not None:
                    any_good = True
                    yield entry, value is not line
    except jsonl.Damaged as error:
        complain(number + 1, f"{error}; the rest of the file is skipped")


def _values(line: memoryview) -> Iterable[memoryview]:
    """The line itself; or its elements, where it is all or part of an array such as `sandboxes list --json` prints."""
    if bytes(line[-2:]) == b"}\n":
        return (line,)
    inside = bytes(line).removeprefix(codecs.BOM_UTF8).strip().removeprefix(b"[").removesuffix(b"]").removesuffix(b",")
    try:
        return map(memoryview, msgspec.json.decode(b"[%b]" % inside, type=list[msgspec.Raw]))
    except (ValueError, RecursionError):
        return (memoryview(inside) if inside.endswith(b"}") else line,)


def _loaded(line: bytes) -> dict[str, Any] | None:
    """Python's own `json` writes NaN and halves of surrogate pairs, which msgspec refuses."""
    try:
        text = line.decode("utf-8-sig")  # a BOM may be on any line, as files get joined with `cat`
        if not text.strip():
            return None
        row = json.loads(text, parse_constant=lambda _: None)
    except UnicodeDecodeError as error:
        raise ValueError("not UTF-8 text" if line.endswith(b"\n") else "cut off, or not UTF-8 text") from error
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    except json.JSONDecodeError as error:
        if text.strip() == "{":
            raise ValueError("indented JSON; put one object on each line with `jq -c`") from error
        if error.msg == "Extra data":
            raise ValueError(f"the line goes on at column {error.pos + 1}; end each object with LF or CRLF") from error
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            raise ValueError("cut off") from error
        raise ValueError(f"not valid JSON at column {error.pos + 1}") from error
    if not isinstance(row, dict):
        raise ValueError("not a JSON object")
    return row


def _kind_of(row: dict[str, Any]) -> type[Entry]:
    if "phase" in row and not any(key.startswith(("ng_", "_ng_")) for key in row):
        return Excerpt
    if "cpu_used_pct" in row:
        return Reading
    if any(key in row for key in rollouts.KEYS):
        return Rollout
    if "workloads" in row and "endings" in row:
        raise ValueError("a report, which holds no runs; save those with `sandboxes list --json --limit 0`")
    raise ValueError("not a sandbox record, a NeMo Gym rollout or a line from `record`")
