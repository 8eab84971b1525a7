"""The address of a Ray cluster, as a user gives it."""

import socket
from urllib.parse import urlsplit

from gradloom.core.base.errors import DataError, RunError

_SECONDS_TO_ANSWER = 5


def endpoint_of(address: str) -> tuple[str, int] | None:
    """The host and port of an address.

    None for 'auto'. Anything that would have Ray start a cluster of its own is refused.
    """
    if address == "auto":
        return None
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise DataError(
        "A Ray address is HOST:PORT as 'ray start --head' prints it, such as 127.0.0.1:6379, or "
        f"auto for the cluster on this machine; not {address!r:.80}."
    )


def require_listener(address: str) -> None:
    """Raise if nothing listens there. Ray itself would go on trying for many minutes."""
    if (endpoint := endpoint_of(address)) is None:
        return
    try:
        socket.create_connection(endpoint, _SECONDS_TO_ANSWER).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RunError(
            f"No Ray cluster answers at {address} ({cause}). "
            "Check the address, or start one with 'ray start --head'."
        ) from None
