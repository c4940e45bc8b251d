"""The error that is shown without a traceback."""


class StudyError(Exception):
    """A fault that the user can fix. The message says what was wrong, where, and what to do."""
