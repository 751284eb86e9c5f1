"""The lines are in the form that mm/oom_kill.c and mm/memcontrol.c print."""

from sandbox_exporter.sources.kernel_log import KernelLog


def summary(path, pid):
    fields = f"nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg={path},task_memcg={path},task=x,pid={pid},uid=0"
    return 6, f"oom-kill:constraint=CONSTRAINT_MEMCG,{fields}"


def killed(pid, name):
    sizes = "total-vm:9000kB, anon-rss:2048kB, file-rss:4kB, shmem-rss:0kB, UID:0 pgtables:40kB oom_score_adj:0"
    return 3, f"Memory cgroup out of memory: Killed process {pid} ({name}) {sizes}"


def group(path):
    return 6, f"Tasks in {path} are going to be killed due to memory.oom.group set"


class Machine:
    """Its process ids are above any real one."""

    def __init__(self, *earlier):
        self._text, self._lines = b"", 0
        self.log = KernelLog(lambda: self._text)
        self.log._knows_pids = True
        self._write(earlier)
        self.log.take_baseline(0)

    def _write(self, lines):
        for level, text in lines:
            self._lines += 1
            self._text += f"<{level}>[{self._lines / 1000:12.6f}] {text}\n".encode()

    def prints(self, *lines):
        self._write(lines)
        self.log.refresh(10)

    def victim(self, path, pids=(), *, is_group=False):
        found = self.log.claim(path.encode(), pids, since=5, is_group=is_group, may_deduce=True)
        return found and found.name


def test_each_kill_goes_to_its_own_sandbox_once():
    machine = Machine(summary("/jobs/a", 9000001), killed(9000001, "long ago"))
    machine.prints(summary("/jobs/ab", 9000002), killed(9000002, "second"), summary("/jobs/a/inner", 9000003))
    machine.prints(killed(9000003, "third"))
    assert [machine.victim(path) for path in ("/jobs/a", "/jobs/a", "/jobs/ab")] == ["third", None, "second"]


def test_a_rate_limited_kill_is_found_by_its_id_or_as_the_only_one_left():
    machine = Machine()
    machine.prints(killed(9000001, "first"), killed(9000002, "second"))
    assert machine.victim("/jobs/b") is None
    assert (machine.victim("/jobs/a", [9000001]), machine.victim("/jobs/b")) == ("first", "second")


def test_a_group_kill_names_the_victim_and_not_those_who_went_with_it():
    machine = Machine()
    machine.prints(killed(9000002, "hog"), group("/jobs/a"), killed(9000001, "innocent"), killed(9000002, "hog"))
    assert machine.victim("/jobs/a", [9000001], is_group=True) == "hog"


def test_a_sandbox_cannot_blame_a_neighbour():
    machine = Machine()
    machine.prints(summary("/jobs/evil/x,task_memcg=/jobs/good", 9000001), killed(9000001, "framed"))
    machine.prints((4, killed(9000002, "forged")[1]), (4, summary("/jobs/good", 9000003)[1]), killed(9000003, "framed"))
    machine.prints(summary("/jobs/good", 9000004), killed(9000004, "real"))
    assert machine.victim("/jobs/good", [9000002]) == "real"


def test_a_log_that_may_not_be_read_names_nobody():
    log = KernelLog(lambda: None)
    log.take_baseline(0)
    assert (log.is_readable, log.claim(b"/a", [1], since=0, is_group=False, may_deduce=True)) == (False, None)
