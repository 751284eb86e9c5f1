"""`report` against a `json.loads` loop over the same file, each as a process of its own."""

import json
import os
import random
import subprocess
import sys
import tempfile

import msgspec

from sandbox_exporter.model import Record
from tests.report.made_up import record, rollout, sandbox, unreachable

LOADS_LOOP = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
CODE = [
    "def test_{0}(tmp_path):",
    '    assert parse("{0}", strict=True) == {{"name": "{0}", "size": 12}}',
    "tests/test_{0}.py::test_round_trip PASSED                                [ 42%]",
    '  File "/testbed/src/{0}/core.py", line 118, in load',
    "The failure comes from how {0} handles an empty value, so I will read that function next.",
    "",
]


def transcript(chance, turns, lines):
    """An agent's turns in the Responses format: it thinks, calls a tool and reads the output."""

    def text(count):
        return "\n".join(chance.choice(CODE).format(f"name{chance.randrange(999)}") for _ in range(count))

    items = []
    for turn in range(turns):
        call = f"call_{turn:024x}"
        content = [{"type": "output_text", "text": text(3), "annotations": []}]
        items += [
            {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed", "content": content},
            {"type": "function_call", "call_id": call, "name": "bash", "arguments": json.dumps({"command": text(2)})},
            {"type": "function_call_output", "call_id": call, "output": text(chance.randrange(2 * lines))},
        ]
    return json.dumps({"output": items})


def rollout_lines(size, turns, lines):
    chance = random.Random(1)
    transcripts = [transcript(chance, turns, lines) for _ in range(20)]
    for index in range(size * len(transcripts) // sum(map(len, transcripts))):
        observed = unreachable(f"s{index}") if chance.random() < 0.03 else sandbox(f"s{index}")
        yield f'{{"response": {chance.choice(transcripts)}, {json.dumps(rollout(f"task-{index // 8}", observed))[1:]}\n'


def record_lines(count, *, whole):
    """A `whole` record has every field, as the exporter writes it. The others have a third of that."""
    chance = random.Random(1)
    for index in range(count):
        need, cores = 200 * chance.lognormvariate(0, 0.6), round(chance.uniform(0.1, 1), 6)
        usage = {"cpu_seconds": round(60 * cores, 6), "cpu_peak_cores": round(cores * chance.uniform(1, 2), 6)}
        row = record(f"sbx-{index:012x}", need, task=f"task-{index // 16}", workload=f"w{index % 5}", usage=usage)
        if whole:
            row["processes"] = [{"name": "pytest", "count": 1, "memory_bytes": round(need * 1e6), "cpu_seconds": 9.5}]
        yield (msgspec.json.encode(msgspec.convert(row, Record)).decode() if whole else json.dumps(row)) + "\n"


def measure(arguments, repeats):
    """The least CPU time in seconds, which other work on the machine changes little, and the peak memory in MiB."""
    times = []
    for _ in range(repeats):
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        times.append(usage.ru_utime + usage.ru_stime)
        process.returncode = status
        assert status == 0
    return min(times), usage.ru_maxrss / 1024


def main(records=1_000_000):
    cases = (
        ("1 GB of rollouts, 60 turns each", rollout_lines(10**9, turns=60, lines=40), 3),
        ("1 GB of rollouts, 5 huge turns each", rollout_lines(10**9, turns=5, lines=2000), 3),
        ("100 records", record_lines(100, whole=True), 5),
        (f"{records:,} records", record_lines(records, whole=True), 1),
        (f"{records:,} records with few fields", record_lines(records, whole=False), 1),
    )
    for name, lines, repeats in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/input.jsonl"
            with open(path, "w") as file:
                file.writelines(lines)
            loop, _ = measure(["-c", LOADS_LOOP, path], repeats)
            ours, peak = measure(["-m", "sandbox_exporter", "report", "--json", "--state-dir", folder, path], repeats)
        print(f"{name}: {loop / ours:.2f}x a json.loads loop ({ours:.2f} s against {loop:.2f} s), {peak:.0f} MiB")


if __name__ == "__main__":
    main()
