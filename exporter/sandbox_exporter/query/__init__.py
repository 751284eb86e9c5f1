"""Answers about sandboxes, fresh and fit for whoever asks. Handlers and commands ask here."""
