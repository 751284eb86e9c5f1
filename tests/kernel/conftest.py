"""Tests here run as root in the guest, all in one boot."""

from tests.support.guest_plugin import refuse_the_host


def pytest_runtest_setup():
    refuse_the_host()
