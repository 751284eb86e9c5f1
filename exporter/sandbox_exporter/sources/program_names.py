"""A process's name. Arguments hold secrets and prompts, so at most a script's or a module's name is taken from them."""

import os
import re
from collections.abc import Sequence

KERNEL_NAME_LENGTH = 15
GVISOR = "runsc-sandbox"
_FILE_NAME = re.compile(r"[\w.+@-]{1,64}")
# Each interpreter; its options that take no value; those whose value is the next argument; and the one that names
# what runs. After any other option, nobody knows what the next argument is.
_INTERPRETERS = [
    tuple(map(re.compile, each))
    for each in (
        (r"(?:python|pypy)[\d.]*t?", r"-[bBdEIOPqRsSuv]+|-[WX].+", r"-[WX]", r"-[bBdEIOPqRsSuv]*m"),
        (r"node(?:js)?", r"--[\w-]+=.*|--(?:expose-gc|enable-source-maps|no-warnings)", r"-r|--require|--import", "$^"),
        (r"(?:ba|da|a|k|z)?sh", r"-[elux]+", r"-[elux]*o", "$^"),
        (r"(?:ruby|perl|php|lua)[\d.]*|Rscript|busybox", r"-w", "$^", "$^"),
        (r"java", r"-[DX].+|-server|-ea|--[\w-]+=.*", r"-cp|-classpath|--class-path", r"-jar"),
    )
]
_NAMELESS = ("exe", "MainThread")  # what the kernel calls a program that ran itself again, and Node.js


def needs_arguments(kernel_name: str) -> bool:
    return len(kernel_name) >= KERNEL_NAME_LENGTH or kernel_name in _NAMELESS or is_interpreter(kernel_name)


def is_interpreter(name: str) -> bool:
    return any(each[0].fullmatch(name) for each in _INTERPRETERS)


def program_name(kernel_name: str, arguments: Sequence[str]) -> str:
    """`python3`, with `python3 -u -m pytest -k secret`, is `pytest`."""
    program = os.path.basename(arguments[0]) if arguments else ""
    if kernel_name in _NAMELESS and (program == GVISOR or is_interpreter(program)):
        kernel_name = program
    script = _script(program, arguments[1:])
    if is_interpreter(kernel_name):
        return script or kernel_name
    # The kernel cuts a name short. A process may rewrite its arguments, so only one that begins the same is taken.
    whole = (each for each in (program, script) if each and each.startswith(kernel_name) and _FILE_NAME.fullmatch(each))
    return next(whole, kernel_name)


def _script(program: str, arguments: Sequence[str]) -> str | None:
    options = next((each[1:] for each in _INTERPRETERS if each[0].fullmatch(program)), None)
    if options is None:
        return None
    (plain, with_value, naming), rest = options, iter(arguments)
    for argument in rest:
        if with_value.fullmatch(argument):
            next(rest, None)
        elif not plain.fullmatch(argument) or argument.startswith(("--eval", "--print")):
            path = next(rest, "") if naming.fullmatch(argument) else argument
            name = os.path.basename(path.removesuffix("/__main__.py"))
            return name if _FILE_NAME.fullmatch(name) and not path.startswith("-") else None
    return None
