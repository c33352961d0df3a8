"""When a failed request is tried again, for how long, and what the last error says."""

import re
import socket
import ssl
from collections.abc import Callable, Iterator
from http.client import responses
from typing import Any, TypeVar

import tenacity
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from tok_train.runtime.errors import OutageError, TokTrainError, reason
from tok_train.runtime.reporting import Reporter

T = TypeVar("T")

# A request fails after this long without a byte. A download as a whole may take any time.
STALL_SECONDS = 60.0
ATTEMPTS = 7
# The wait doubles after each attempt.
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 600

# httpx, urllib3, aiohttp and botocore each have a base class for a connection that failed.
# They are matched by name, since a file system may bring any of these libraries.
_CONNECTION_ERRORS = {
    "TransportError",
    "ProtocolError",
    "ClientConnectionError",
    "ClientPayloadError",
    "HTTPClientError",
    "ConnectionError",
    "SSLError",
    "TimeoutError",
}


def retried(request: Callable[[], T], name: str, reporter: Reporter | None = None) -> T:
    """Call `request` until it works. Errors that waiting cannot fix pass through unchanged.

    Raises OutageError, which starts with `name`, when the attempts are used up.
    """
    backoff = tenacity.wait_exponential(FIRST_WAIT_SECONDS)

    def wait(state: Any) -> float:
        return max(backoff(state), _retry_after(state.outcome.exception()))

    def stop(state: Any) -> bool:
        return bool(state.attempt_number >= ATTEMPTS or wait(state) > LONGEST_WAIT_SECONDS)

    def tell(state: Any) -> None:
        error = state.outcome.exception()
        if status_of(error) == 429 and (seconds := _retry_after(error)):
            (reporter or Reporter()).warn(
                f"the server's rate limit is reached. Waiting {seconds:,.0f} s, as it asks."
            )

    retry = tenacity.retry_if_exception(is_outage)
    try:
        return tenacity.Retrying(retry=retry, wait=wait, stop=stop, before_sleep=tell)(request)
    except tenacity.RetryError as failure:
        last: Any = failure.last_attempt
    delay = _retry_after(last.exception())
    advice = f"The server asks to wait {delay:,.0f} s." if delay else "Try again later."
    cause = explain(last.exception())
    raise OutageError(f"{name}: {cause}. Gave up after attempt {last.attempt_number}. {advice}")


def is_outage(error: BaseException) -> bool:
    """Whether the network or the server failed, so that the same request may work later."""
    if isinstance(error, TokTrainError) or not isinstance(error, Exception):
        return False
    if status := status_of(error):
        return status in (408, 429) or (status >= 500 and status != 501)
    causes = list(_causes(error))
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return False
    return any(
        isinstance(cause, socket.gaierror)
        or _CONNECTION_ERRORS & {kind.__name__ for kind in type(cause).__mro__}
        for cause in causes
    )


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, however deeply a library has wrapped it."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):  # From botocore.
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        elif type(cause).__name__ == "HttpError":  # From gcsfs.
            status = getattr(cause, "code", None)
        else:
            status = getattr(response, "status_code", None) or getattr(cause, "status", None)
        if isinstance(status, int) and status >= 400:
            return status
    return None


def explain(error: BaseException) -> str:
    """Why a request failed, for the middle of a sentence."""
    if status := status_of(error):
        return f"the server answered {status} {responses.get(status, '')}".rstrip()
    causes = list(_causes(error))
    if any("Timeout" in type(cause).__name__ for cause in causes):
        return "the connection stalled and timed out"
    # The outer errors of a failed connection only repeat the address.
    return reason(causes[-1] if is_outage(error) else error)


def _retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None) or {}
        # The Hub sends this with every answer. `t` is the time until its limit is lifted.
        if status_of(cause) == 429 and (t := re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))):
            return float(t[1])
        try:
            return Retry().parse_retry_after(headers["Retry-After"])
        except (KeyError, InvalidHeader):
            continue
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
