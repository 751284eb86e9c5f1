"""The table of metrics and its rendering."""
