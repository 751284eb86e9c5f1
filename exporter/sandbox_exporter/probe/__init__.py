"""The probe: a shell script that prints a sandbox's raw files, and the reading of what it prints."""
