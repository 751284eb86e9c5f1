"""Turns notices from the kernel, and timers, into events for the fleet."""
