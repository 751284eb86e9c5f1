from tests.supervisor.runs import runner  # noqa: F401
