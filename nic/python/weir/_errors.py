"""One exception for each weir_status."""


class Error(RuntimeError):
    """Any failure of Weir. All but an ArgumentError leave the communicator broken."""

    __module__ = "weir"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "weir"  # Tracebacks then show the name to catch.


class ArgumentError(Error, ValueError):
    """A bad argument or environment variable."""


class ResourceError(Error):
    """This host lacks memory, a thread, a socket or the like."""


class TransportError(Error):
    """The transport is not installed, or its device does not start."""


class RefusedError(Error):
    """The switch is full or draining, or the token or version is wrong."""


class MismatchError(Error):
    """Ranks disagree."""


class TimeoutError(Error):
    """A rank is absent, or the path is blocked."""


class PeerError(Error):
    """Another rank died, left or aborted."""


class SwitchError(Error):
    """The switch does not answer, stopped or restarted."""


class AbortedError(Error):
    """This rank aborted the job."""


class SwitchWarning(RuntimeWarning):
    """A job has lost its last switch, and goes on among its ranks."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: ResourceError,
    3: TransportError,
    4: RefusedError,
    5: MismatchError,
    6: TimeoutError,
    7: PeerError,
    8: SwitchError,
    9: AbortedError,
}
