"""One sandbox followed through made-up readings."""

from sandbox_exporter.config import Config, Thresholds
from sandbox_exporter.follower import SoleFollower
from sandbox_exporter.model import Identity


def followed(first, *rest, started=0, thresholds=None):
    """`started` is on the readings' clock."""
    config = Config(thresholds=thresholds or Thresholds())
    follower = SoleFollower(Identity(id="a"), first, config, started=started)
    for sample in rest:
        follower.observe(sample)
    return follower
