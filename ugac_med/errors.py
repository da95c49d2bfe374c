"""Errors that are the user's to fix. They are shown as one line, with no traceback."""


class UserError(Exception):
    """A wrong call. The message names the cause and the way out."""


class ScanError(UserError):
    """A scan that cannot be read or translated. In a batch it fails alone."""
