"""The command's input and output: passed through as they come, with a copy of the output for the record."""

import contextlib
import fcntl
import os
import select
import termios
import threading
import tty
from collections.abc import Callable

from sandbox_exporter.supervisor.tail import LARGEST_WRITE

_OUTPUT_FLAGS, _CONTROL_CHARACTERS = 1, 6  # places in a terminal's attributes
_ADDS_RETURNS = termios.OPOST | termios.ONLCR
_LEFT_OVER_BYTES = 1 << 20  # the most that a pipe can hold


class Streams:
    """On a terminal the command gets a terminal of its own. Otherwise its output goes through pipes."""

    def __init__(self, *, detached: bool) -> None:
        self.descriptors: dict[int, int] = {}  # what the command gets, by number
        self.terminal = Terminal() if not detached and _takes_keyboard() else None
        # In the caller's process group it can still prompt on the terminal, and Ctrl-C and Ctrl-Z reach it.
        self.own_session = bool(self.terminal) or not _has_terminal()
        self.sources: dict[int, int | None] = {}  # each with where it goes
        self.write_error: OSError | None = None  # output was lost, and not because its reader left
        self._threads: list[threading.Thread] = []
        self._ended, self._end = os.pipe()
        if detached:
            self.descriptors[0] = os.open(os.devnull, os.O_RDONLY)
        if self.terminal:
            self.descriptors[0] = self.descriptors[1] = self.terminal.far_end
            self.sources[self.terminal.near_end] = 1
        else:
            self._add_pipe(1, None if detached else 1)
        if detached or os.path.sameopenfile(1, 2):  # one pipe keeps their order
            self.descriptors[2] = self.descriptors[1]
        else:
            self._add_pipe(2, 2)

    def start(self, keep: Callable[[bytes], None]) -> None:
        """Once the command has its ends."""
        for descriptor in set(self.descriptors.values()):
            os.close(descriptor)
        if self.terminal:
            self.terminal.start()
        for source, destination in self.sources.items():
            self._threads.append(threading.Thread(target=self._relay, args=(source, destination, keep), daemon=True))
            self._threads[-1].start()

    def drain(self, seconds: float | None = None) -> bool:
        """Once every process has ended. False where the reader has not taken the rest in that time."""
        os.write(self._end, b".")
        for thread in self._threads:
            thread.join(seconds)
        return not any(thread.is_alive() for thread in self._threads)

    def close(self) -> None:
        if self.terminal:
            self.terminal.restore()

    def _add_pipe(self, number: int, destination: int | None) -> None:
        source, self.descriptors[number] = os.pipe()
        self.sources[source] = destination

    def _relay(self, source: int, destination: int | None, keep: Callable[[bytes], None]) -> None:
        terminal = self.terminal if self.terminal and source == self.terminal.near_end else None
        waiting = select.poll()
        for descriptor in (source, self._ended):
            waiting.register(descriptor, select.POLLIN)
        # There may be no end of file: the command can have handed its output to a process outside.
        left_over = _LEFT_OVER_BYTES
        with contextlib.suppress(OSError):
            while left_over > 0 and source in (ready := dict(waiting.poll())):
                if not (data := os.read(source, LARGEST_WRITE)):
                    break
                left_over -= len(data) * (self._ended in ready)
                data = terminal.adapt(data) if terminal else data
                keep(data)
                try:
                    if destination is not None:
                        _write_all(destination, data)
                except OSError as error:
                    if not isinstance(error, ConnectionError) and not terminal:
                        self.write_error = error
                    break
        if not terminal:
            os.close(source)  # where our reader has gone, the command now gets its SIGPIPE


class Terminal:
    """A pseudo-terminal that stands in for the caller's."""

    def __init__(self) -> None:
        self.near_end, self.far_end = os.openpty()
        self.saw_interrupt = False
        self._original = termios.tcgetattr(0)
        self._adds_returns = True
        termios.tcsetattr(self.far_end, termios.TCSANOW, self._original)
        self.resize()

    def start(self) -> None:
        tty.setraw(0, termios.TCSANOW)
        self._set_adds_returns(True)
        threading.Thread(target=self._relay_keys, daemon=True).start()

    def resize(self) -> None:
        with contextlib.suppress(OSError):
            fcntl.ioctl(self.near_end, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def adapt(self, data: bytes) -> bytes:
        """Leaves line endings to the real terminal, so that the record and other writers to it get plain ones."""
        adds_returns = termios.tcgetattr(self.near_end)[_OUTPUT_FLAGS] & _ADDS_RETURNS == _ADDS_RETURNS
        if adds_returns != self._adds_returns:
            self._set_adds_returns(adds_returns)
        return data.replace(b"\r\n", b"\n") if adds_returns else data

    def restore(self) -> None:
        with contextlib.suppress(termios.error):  # it has hung up
            termios.tcsetattr(0, termios.TCSANOW, self._original)

    def _set_adds_returns(self, adds_returns: bool) -> None:
        self._adds_returns = adds_returns
        with contextlib.suppress(termios.error):
            attributes = termios.tcgetattr(0)
            attributes[_OUTPUT_FLAGS] = self._original[_OUTPUT_FLAGS] | _ADDS_RETURNS if adds_returns else 0
            termios.tcsetattr(0, termios.TCSANOW, attributes)

    def _relay_keys(self) -> None:
        with contextlib.suppress(OSError):
            while select.select([0], [], []) and (keys := os.read(0, 4096)):
                self.saw_interrupt = self._original[_CONTROL_CHARACTERS][termios.VINTR] in keys
                _write_all(self.near_end, keys)


def _takes_keyboard() -> bool:
    """Only in the foreground, and only one run at a time: two would undo each other's settings."""
    try:
        if not (os.path.sameopenfile(0, 1) and os.tcgetpgrp(0) == os.getpgrp()):
            return False
        fcntl.lockf(1, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return os.access("/dev/ptmx", os.R_OK | os.W_OK)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # the caller has made it non-blocking
            select.select([], [descriptor], [])
