from tests.support import guest_plugin
from tools import in_guest

pytest_plugins = ["tests.support.fixtures"]


def pytest_configure(config):
    guest_plugin.register(config)
    if not in_guest():
        _seed_hypothesis()


def _seed_hypothesis():
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick", derandomize=True, max_examples=100, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.load_profile("quick")
