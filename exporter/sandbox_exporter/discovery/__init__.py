"""Which cgroups are sandboxes, and what they are called."""
