"""The one error that users are meant to see."""


class UserError(Exception):
    """Bad usage or input. The message names the file, line or host and the cause; no traceback is shown."""
