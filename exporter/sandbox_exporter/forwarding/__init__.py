"""Sends a node's records to the hub: at least once, from the node's own database, by a cursor."""

from sandbox_exporter.forwarding.forwarder import forward_once

__all__ = ["forward_once"]
