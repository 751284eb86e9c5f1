"""The state of every sandbox. Only this package changes it, and it needs no file, socket or clock."""
