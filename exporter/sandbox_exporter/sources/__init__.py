"""Bytes to `Sample`: pure parsers, and readers for cgroup v2, cgroup v1 and psutil."""
