"""`run` as the Python API starts it. Its arguments and its answer pass through a file that no other user sees."""

import argparse
import json
import os

import msgspec

from sandbox_exporter.cli import run
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    arguments = json.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    os.ftruncate(descriptor, 0)

    def answer(record_or_error: Record | str) -> None:
        os.pwrite(descriptor, msgspec.json.encode(record_or_error), 0)

    parser = argparse.ArgumentParser(exit_on_error=False)
    run.configure(parser)
    try:
        run.run(parser.parse_args(arguments), on_record=answer)
    except (UserError, argparse.ArgumentError) as error:
        answer(str(error).encode(errors="backslashreplace").decode())
