"""JSON Lines files: appending from many processes at once, and streaming them back, gzipped or not."""

import fcntl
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


def lines(path: str, advance: Callable[[int], None] = lambda _: None) -> Iterator[memoryview]:
    """Every line, with its ending. `advance` is told of the bytes taken from the disk.

    A line is valid only until the next is asked for: new memory for each long line costs as much as decoding it.
    """
    blocks = _blocks(path, advance)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    carried, length = memoryview(bytearray()), 0  # a line that runs over the end of a block
    for block in _inflated(blocks) if first.startswith(_GZIP_MAGIC) else blocks:
        view, start = memoryview(block), 0
        while start < len(block):
            end = block.find(b"\n", start) + 1
            piece, start = view[start : end or None], end or len(block)
            if end and not length:
                yield piece
                continue
            total = length + len(piece)
            if total > LONGEST_LINE:
                raise Damaged(f"the line is longer than {format_size(LONGEST_LINE)}")
            if total > len(carried):
                carried, earlier = memoryview(bytearray(min(2 * total, LONGEST_LINE))), carried
                carried[:length] = earlier[:length]
            carried[length:total], length = piece, total
            if end:
                yield carried[:length]
                length = 0
    if length:
        yield carried[:length]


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
