import shlex

import pytest

from sandbox_exporter.sources.processes import parse_process
from sandbox_exporter.sources.program_names import program_name


@pytest.mark.parametrize(
    ("kernel_name", "command", "expected"),
    [
        ("python3", "python3 -u -m pytest -k SECRET", "pytest"),
        ("python3.11", "/usr/bin/python3.11 -X dev -Wignore /srv/train.py --key SECRET", "train.py"),
        ("python", "python -Bum http.server", "http.server"),
        ("python", "python app/__main__.py", "app"),
        ("python", "python -c SECRET", "python"),
        ("python", "python -uc SECRET", "python"),
        ("python", "python - SECRET", "python"),
        ("python", "python --check-hash-based-pycs SECRET a.py", "python"),
        ("pytest", "/venv/bin/python /venv/bin/pytest SECRET", "pytest"),
        ("a-very-long-scr", "python /bin/a-very-long-script SECRET", "a-very-long-script"),
        ("x86_64-linux-gn", "/usr/bin/x86_64-linux-gnu-ld -o SECRET", "x86_64-linux-gnu-ld"),
        ("fifteen-letters", "'fifteen-letters SECRET'", "fifteen-letters"),
        ("bash", "bash -eo pipefail ./build.sh SECRET", "build.sh"),
        ("bash", "bash -lc SECRET", "bash"),
        ("sh", "sh -s SECRET", "sh"),
        ("sh", "sh -ec SECRET", "sh"),
        ("MainThread", "node --max-old-space-size=99 -r SECRET /app/jest.js", "jest.js"),
        ("node", "node --eval=1 SECRET", "node"),
        ("node", "node -e SECRET", "node"),
        ("perl", "perl -e SECRET", "perl"),
        ("java", "java -Dpassword=SECRET -Xmx1g -jar /app/build.jar SECRET", "build.jar"),
        ("busybox", "/bin/busybox tail /dev/zero", "tail"),
        ("exe", "runsc-sandbox --root=SECRET", "runsc-sandbox"),
        ("python", "", "python"),
    ],
)
def test_a_name_takes_no_argument_but_the_script(kernel_name, command, expected):
    assert program_name(kernel_name, shlex.split(command)) == expected


def test_a_process_cannot_forge_its_fields_with_its_name():
    fields = b" S 1 7 7 0 -1 4194560 0 0 0 0 150 50 0 0 20 0 3 0 999" + b" 0" * 30
    reading = parse_process(b"7 (a) Z 9\x1b\xff)" + fields, b"900 300 100 0 0 0 0", page_bytes=4096)
    assert (reading.name, reading.parent, reading.is_dying) == ("a) Z 9\\x1b\\xff", 1, False)
    assert (reading.memory_bytes, reading.threads, reading.started) == (200 * 4096, 3, 999)
    assert parse_process(b"", b"") is parse_process(b"7 (a) S 1", b"") is None
