"""The one error that is shown to people."""


class UserError(Exception):
    """Something that the user can mend. The message is one line: the cause, then the remedy."""
