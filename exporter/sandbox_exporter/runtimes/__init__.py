"""Kubernetes, Docker and Podman. They report names and facts, and judge nothing."""
