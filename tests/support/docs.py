"""The commands that the docs give, so that tests run them as they are written."""

import re

from tools import ROOT


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def block(page, containing):
    (found,) = (each for each in blocks(page) if containing in each)
    return found
