"""One run, from its admission to its record."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter import credentials
from sandbox_exporter.analysis.kills import CHECK_SECONDS
from sandbox_exporter.analysis.threads import needs_caps, thread_caps
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.follower import SoleFollower
from sandbox_exporter.inspector import Inspection
from sandbox_exporter.model import Identity, Record, Size
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.procfs import host_cpus
from sandbox_exporter.store.histories import ended_in_trouble, pack_history
from sandbox_exporter.supervisor import cgroup
from sandbox_exporter.supervisor.backend import OwnCgroup, choose_backend, inodes_from
from sandbox_exporter.supervisor.folder import Progress, RunFolder, Runs
from sandbox_exporter.supervisor.process_tree import ProcessTree
from sandbox_exporter.supervisor.processes import ID_VARIABLE, NAME_VARIABLE, next_signal
from sandbox_exporter.supervisor.reaper import FORWARDED, Launch, Outcome, Reaper
from sandbox_exporter.supervisor.record_file import RecordFile
from sandbox_exporter.supervisor.run_store import RunStore
from sandbox_exporter.supervisor.statement import statement_of
from sandbox_exporter.supervisor.streams import Streams

_FIRST_PAUSE_SECONDS, _PAUSE_SECONDS = 0.02, 0.25  # between readings: it doubles from one to the other
_READING_REST = 30  # times as long as a reading took, which bounds their share of a CPU
_INFERRED = "This is inferred: it died of SIGKILL just as the sandbox around it had an OOM kill."
_SLOW_READER_SECONDS = 0.5
_SI_KERNEL = 0x80


class Job(NamedTuple):
    command: Sequence[str]
    name: str  # of its folder and its cgroup; also its id, unless the caller chose that
    identity: Identity
    size: Size
    timeout: float | None
    variables: Mapping[str, str]
    caps_threads: bool
    use_cgroup: bool
    detached: bool
    record_file: str | None = None
    node: str | None = None


class Result(NamedTuple):
    record: Record
    exit_code: int
    problems: list[str]  # none of which stopped the command
    interrupt: int | None  # where Ctrl-C ended the command: the process or group that is still owed its SIGINT


def supervise(job: Job, config: Config, state_dir: str, *, on_start: Callable[[], None]) -> Result:
    """Takes over this process's signals and children. Raises UserError only where the command has not run."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    heeded = {number for number in FORWARDED if signal.getsignal(number) != signal.SIG_IGN}
    heeded |= {signal.SIGCHLD, signal.SIGWINCH, signal.SIGALRM}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, heeded)
    with contextlib.ExitStack() as stack:
        stack.callback(_unblock, heeded, mask)
        run_store = stack.enter_context(contextlib.closing(RunStore(state_dir, job.name, config)))
        folder, uid = RunFolder(Runs(state_dir), job.name), new_uid()
        if job.identity.id != job.name:
            folder.claim(job.identity.id, uid)
        record_file = RecordFile(job.record_file, folder)
        stack.callback(record_file.close)
        with contextlib.ExitStack() as cgroups:
            run = _Run(job, uid, config, run_store, record_file, cgroups)
            run_store.admit(run.progress(starting=True), needs_record=job.detached)
            try:
                streams = stack.enter_context(contextlib.closing(Streams(detached=job.detached)))
                reaper = run.launch(streams, mask, heeded)
            except OSError as error:
                raise UserError(f"cannot start a process: {error.strerror}; run fewer at once") from error
            stack.callback(reaper.dismiss)  # only after the cgroup and the line, which it sees to if we are killed
            if reaper.started:
                run_store.announce(run.progress())
                on_start()
            outcome = run.attend(reaper, streams, heeded)
            progress, exit_code = run.conclude(outcome)
        drained = streams.drain(_SLOW_READER_SECONDS)
        run_store.announce(progress, run.history() if ended_in_trouble(progress.record) else None)
        record_file.append(progress.record)
        while not drained and not heeded.intersection(FORWARDED, signal.sigpending()):
            if drained := streams.drain(_SLOW_READER_SECONDS):
                run_store.save_late_output(progress.record)
    interrupt = None
    if outcome.killed_by == signal.SIGINT and run.interrupted_from_terminal(streams):
        interrupt = 0 if streams.terminal else os.getpid()
    problems = [problem for problem in (record_file.problem, run_store.problem) if problem]
    if run_store.set_aside:
        problems.append(
            f"the database of records was corrupt; it is kept as {run_store.set_aside}, and a new one is started"
        )
    if streams.write_error:  # the bare command would have been told, and failed
        problems.append(f"cannot write the command's output: {streams.write_error.strerror}; see `sandboxes logs`")
        exit_code = exit_code or 1
    return Result(progress.record, exit_code, problems, interrupt)


def _unblock(heeded: set[signal.Signals], mask: set[int | signal.Signals]) -> None:
    """A signal that came too late for the command must not cost the caller its exit code."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    for number in heeded & signal.sigpending():
        signal.sigwait({number})
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Run:
    _follower: SoleFollower

    def __init__(
        self,
        job: Job,
        uid: str,
        config: Config,
        run_store: RunStore,
        record_file: RecordFile,
        stack: contextlib.ExitStack,
    ) -> None:
        self._job = job
        self._config = config
        self._run_store = run_store
        self._record_file = record_file
        self._uid = uid
        self._received: set[int] = set()
        self._saw_interrupt = False
        self._backend = choose_backend(job.name, run_store.cgroup_name, job.size, use_cgroup=job.use_cgroup)
        self._cgroup = self._backend.path if isinstance(self._backend, OwnCgroup) else None
        if self._cgroup:
            stack.callback(cgroup.remove, self._cgroup)
            run_store.note_cgroup(self._cgroup)
        self._enclosing_cgroups = inodes_from(self._backend.enclosing_cgroup)
        self._begin()

    def launch(self, streams: Streams, mask: set[int | signal.Signals], heeded: set[signal.Signals]) -> Reaper:
        job = self._job
        self._begin()  # again, because admission may have waited
        early = heeded.intersection(FORWARDED, signal.sigpending())
        launch = Launch(
            job.command,
            self._environment(),
            streams.descriptors,
            list(streams.sources),
            streams.own_session,
            streams.terminal is not None,
            self._cgroup,
            job.timeout,
            mask,
            self._record_file.append_last_values,
        )
        reaper = Reaper(launch)
        if isinstance(self._backend, ProcessTree):
            self._backend.reaper = reaper.pid
        streams.start(self._run_store.keep_output)
        for number in early:
            self._received.add(signal.sigwait({number}))
            reaper.forward(number)
        return reaper

    def attend(self, reaper: Reaper, streams: Streams, heeded: set[signal.Signals]) -> Outcome:
        pause = _FIRST_PAUSE_SECONDS
        due = time.monotonic() + pause
        while (outcome := reaper.outcome()) is None:
            if (now := time.monotonic()) >= due:
                began = time.thread_time()
                self._take_reading(now)
                # The first reading's cost is mostly an import.
                rest = 0 if pause == _FIRST_PAUSE_SECONDS else _READING_REST * (time.thread_time() - began)
                pause = min(2 * pause, _PAUSE_SECONDS)
                due = now + max(2 * CHECK_SECONDS if self._follower.awaits_survival else pause, rest)
            if self._run_store.is_asked_to_stop():
                reaper.terminate()
            heard = next_signal(heeded, min(due - time.monotonic(), _PAUSE_SECONDS))
            if heard.si_signo == signal.SIGWINCH and streams.terminal:
                streams.terminal.resize()
            elif heard.si_signo in FORWARDED and self._note(heard, streams):
                reaper.forward(heard.si_signo)
        # The command may have died of a signal for our whole group before we took ours.
        for number in heeded.intersection(FORWARDED, signal.sigpending()):
            self._note(signal.sigwaitinfo({number}), streams)
        if self.interrupted_from_terminal(streams):
            self._received.add(signal.SIGINT)
        return outcome

    def _note(self, heard: signal.struct_siginfo, streams: Streams) -> bool:
        """Whether the command has yet to get this signal. The terminal sends its own to the whole group."""
        self._received.add(heard.si_signo)
        from_terminal = heard.si_code == _SI_KERNEL and heard.si_signo != signal.SIGHUP and not streams.own_session
        self._saw_interrupt |= from_terminal
        return not from_terminal

    def interrupted_from_terminal(self, streams: Streams) -> bool:
        return streams.terminal.saw_interrupt if streams.terminal else self._saw_interrupt

    def conclude(self, outcome: Outcome) -> tuple[Progress, int]:
        follower, last = self._follower, self._backend.read_last(time.monotonic(), outcome)
        if last:
            follower.observe(last)
        said, exit_code = statement_of(outcome, timeout=self._job.timeout, received=self._received)
        if last and last.source == "psutil" and last.oom_kills:
            said = replace(said, note=f"{_INFERRED} {said.note}".strip())
        follower.end(said, at=outcome.ended, exact=last is not None and not said.lost)
        return self.progress(), exit_code

    def progress(self, *, starting: bool = False) -> Progress:
        follower = self._follower
        record = follower.record()
        # It is stored once more than the fleet knows of: at its admission.
        record = replace(record, phase="starting") if starting else replace(record, revision=record.revision + 1)
        self._record_file.remember(record)
        enclosing_run = os.environ.get(ID_VARIABLE)
        return Progress(
            record, self._first, follower.latest, follower.sandbox.kills, self._enclosing_cgroups, enclosing_run
        )

    def history(self) -> bytes | None:
        return pack_history(self._follower.sandbox.history(self._follower.wall_offset))

    def _begin(self) -> None:
        first = self._backend.read(time.monotonic())
        if first is None:
            raise UserError(f"the cgroup {self._cgroup} was removed as soon as it was made; try again")
        self._first = first
        inspector = self._backend.inspector(Inspection(self._config))
        self._follower = SoleFollower(
            self._job.identity, first, self._config, node=self._job.node, uid=self._uid, inspector=inspector
        )

    def _take_reading(self, now: float) -> None:
        follower, sample = self._follower, self._backend.read(now)
        if sample is None:
            return
        kills = follower.sandbox.oom_kills or 0
        follower.observe(sample)
        is_news = (follower.sandbox.oom_kills or 0) > kills
        (self._run_store.announce if is_news else self._run_store.publish)(self.progress())

    def _environment(self) -> dict[str, str]:
        # Not os.environ, to which Python adds an LC_CTYPE.
        settings = (each.partition("=") for each in os.fsdecode(read_optional("/proc/self/environ")).split("\0"))
        given = {name: value for name, _, value in settings if name} or os.environ
        ours = (credentials.READ_TOKEN, credentials.ADMIN_TOKEN, credentials.EXECD_TOKEN, credentials.HUB_TOKEN)
        environ = {name: value for name, value in given.items() if name.removesuffix("_FILE") not in ours}
        environ |= {**self._job.variables, ID_VARIABLE: self._job.identity.id, NAME_VARIABLE: self._job.name}
        cores = min(self._first.cpu_capacity or host_cpus(), len(os.sched_getaffinity(0)))
        if self._job.caps_threads and needs_caps(self._first, cores, host_cpus()):
            environ |= thread_caps(cores, environ)
        return environ
