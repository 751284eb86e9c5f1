"""Writes rollout files out again, with the usage that our records hold."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial

from isal import igzip

from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.errors import UserError
from sandbox_exporter.report import rollouts
from sandbox_exporter.report.entries import Parser
from sandbox_exporter.report.rollouts import Rollout
from sandbox_exporter.store import jsonl

RecordOf = Callable[[str | None, str | None], Excerpt | None]  # from a sandbox id and a task


def destinations(paths: Sequence[str], out: str) -> dict[str, str]:
    """`out` is a folder, or the new name of one file, whose twin then goes beside it. None may exist."""
    if not paths:
        raise UserError("--write-rollouts has nothing to write; give a NeMo Gym rollout file")
    if unrepeatable := [path for path in paths if path == jsonl.STANDARD_INPUT or not os.path.isfile(path)]:
        raise UserError(f"--write-rollouts reads its input twice, and {unrepeatable[0]} is a pipe; save it to a file")
    if os.path.isdir(out) or out.endswith("/"):
        targets = {path: os.path.join(out, os.path.basename(path)) for path in paths}
    elif set(paths) <= {paths[0], rollouts.existing_twin(paths[0])}:
        targets = dict(zip(paths, (out, rollouts.failures_twin(out)), strict=False))
    else:
        raise UserError(f"--write-rollouts needs a folder for several files; write it as {out}/")
    if len(set(targets.values())) < len(targets):
        raise UserError("two rollout files have the same name; write them out one at a time")
    for target in filter(os.path.lexists, targets.values()):
        raise UserError(f"{target} exists, and --write-rollouts overwrites nothing; give a new name")
    return targets


def write(path: str, target: str, record_of: RecordOf, advance: Callable[[int], None]) -> int:
    """Returns how many rollouts gained something. Every other line is copied as it is, a bad one too."""
    parser, changed, unfinished = Parser(), 0, f"{target}.{os.getpid()}.part"
    try:
        os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
        # Transcripts may be private, so the copy is open to no one who could not read the original.
        with (
            open(unfinished, "xb", opener=partial(os.open, mode=os.stat(path).st_mode & 0o666 | 0o600)) as file,
            igzip.IGzipFile("", "wb", fileobj=file) if target.endswith(".gz") else nullcontext(file) as output,  # type: ignore[no-untyped-call]
            suppress(jsonl.Damaged),  # the report names the place
        ):
            for line in jsonl.lines(path, advance):
                new = _filled(line, parser, record_of)
                changed += new is not None
                output.write(new or line)
        os.rename(unfinished, target)
    except OSError as error:
        raise UserError(f"cannot write {target}: {error.strerror}; give --write-rollouts another place") from error
    finally:
        with suppress(OSError):
            os.unlink(unfinished)
    return changed


def _filled(line: memoryview, parser: Parser, record_of: RecordOf) -> bytes | None:
    with suppress(ValueError, RecursionError):
        rollout = parser.parse(line)
        if isinstance(rollout, Rollout):
            records = {each.id: record_of(each.id, rollout.task) for each in rollout.sandboxes}
            if any(records.values()):
                return rollouts.filled(line, records.get)
    return None
