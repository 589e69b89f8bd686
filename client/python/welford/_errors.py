"""The exceptions. Each one's text names the cause."""


class Error(Exception):
    """The base of Welford's exceptions."""


class InvalidError(Error, ValueError):
    """A value, name, tag, address or setting is not valid. Nothing of the push was taken."""


class FullError(Error):
    """There is no room for a push until a node acknowledges earlier ones."""


class TimedOutError(Error, TimeoutError):
    """The call's time ran out. What was pushed stays queued."""


class UnreachableError(Error, ConnectionError):
    """No server could be reached. What was pushed stays queued."""


class RefusedError(Error):
    """A node refused the connection, the question or some samples."""


class InDoubtError(Error):
    """Some samples may or may not have been counted."""


class ClosedError(Error):
    """The client was closed."""


class SamplesLostWarning(RuntimeWarning):
    """Samples were lost, or may have been, where no exception could say so."""
