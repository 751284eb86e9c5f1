"""Tests here run as root in the guest, one boot for each file, and count as slow."""

from tests.support.guest_plugin import refuse_the_host


def pytest_runtest_setup():
    refuse_the_host()
