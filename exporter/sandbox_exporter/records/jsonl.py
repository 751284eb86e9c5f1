"""JSON Lines files: appending from many processes at once, and streaming them back, gzipped or not."""

import codecs
import fcntl
import io
import os
from collections.abc import Callable, Iterator
from itertools import chain

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.units import MIB, format_size

LONGEST_LINE = 256 * MIB
STANDARD_INPUT = "-"
_BLOCK = 256 * 1024  # stays in the CPU's cache
_GZIP_MAGIC = b"\x1f\x8b"


class Damaged(Exception):
    """The rest of a file cannot be read. The lines before this were good."""


def append(path: str | os.PathLike[str], value: object) -> None:
    """Add `value` as one line. A line that a crash cut off is closed first, so that it spoils no other."""
    line = msgspec.json.encode(value) + b"\n"
    try:
        with open(path, "a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if size := os.fstat(file.fileno()).st_size:
                if os.pread(file.fileno(), 2, 0) == _GZIP_MAGIC:
                    raise UserError(f"cannot add a line to {path}, which is gzipped; name a plain file")
                if os.pread(file.fileno(), 1, size - 1) != b"\n":
                    line = b"\n" + line
            while line:
                line = line[file.write(line) :]
    except OSError as error:
        raise UserError(f"cannot write to {path}: {error.strerror}; name a file that you can write") from error


def lines(path: str, advance: Callable[[int], None] = lambda _: None) -> Iterator[bytes]:
    """Every line, with its ending. `advance` is told of the bytes taken from the disk."""
    blocks = _blocks(path, advance)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    unfinished: list[bytes] = []
    for block in _inflated(blocks) if first.startswith(_GZIP_MAGIC) else blocks:
        for line in io.BytesIO(block):
            if not line.endswith(b"\n"):
                unfinished.append(line)
                continue
            if unfinished:
                line = b"".join([*unfinished, line])
                unfinished.clear()
            yield line.removeprefix(codecs.BOM_UTF8)  # on any line, as files get joined with `cat`
        if sum(map(len, unfinished)) > LONGEST_LINE:
            raise Damaged(f"the line is longer than {format_size(LONGEST_LINE)}")
    if unfinished:
        yield b"".join(unfinished).removeprefix(codecs.BOM_UTF8)


def _blocks(path: str, advance: Callable[[int], None]) -> Iterator[bytes]:
    piped = path == STANDARD_INPUT
    try:
        with open(0 if piped else path, "rb", closefd=not piped) as file:
            while block := file.read(_BLOCK):
                advance(len(block))
                yield block
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; name a JSON Lines file") from error


def _inflated(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """`igzip.open` would drop the good lines that it has buffered on meeting a cut-off end."""
    from isal import igzip_lib  # `run` imports this module only to append

    member = None
    try:
        for block in blocks:
            while block or (member and not member.needs_input):
                member = member or igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
                yield member.decompress(block, _BLOCK)
                block = b""
                if member.eof:
                    block, member = member.unused_data, None
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise Damaged("the gzip data is damaged") from error
    if member:
        raise Damaged("the gzip data is cut off")
