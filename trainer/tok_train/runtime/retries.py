"""When a failed request is tried again, for how long, and what the last error says."""

import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from functools import cache
from http.client import responses
from typing import Any, TypeVar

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
    "IncompleteReadError",
    "ConnectionError",
    "SSLError",
    "TimeoutError",
}


def retried(request: Callable[[], T], name: str, reporter: Reporter | None = None) -> T:
    """Call `request` until it works. Errors that waiting cannot fix pass through unchanged.

    Raises OutageError, which starts with `name`, when the attempts are used up.
    """
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return request()
        except Exception as error:
            if not is_outage(error):
                raise
            asked, cause, status = retry_after(error), explain(error), status_of(error)
        wait = max(FIRST_WAIT_SECONDS * 2 ** (attempt - 1), asked)
        if attempt == ATTEMPTS or wait > LONGEST_WAIT_SECONDS:
            break
        if status == 429 and asked:
            (reporter or Reporter()).warn(
                f"the server's rate limit is reached. Waiting {asked:,.0f} s, as it asks."
            )
        time.sleep(wait)
    advice = f"The server asks to wait {asked:,.0f} s." if asked else "Try again later."
    raise OutageError(f"{name}: {cause}. Gave up after attempt {attempt}. {advice}")


@cache
def time_out_hub_requests() -> None:
    """Make the Hub's client give up on a silent connection. It lists files with no timeout."""
    from huggingface_hub import set_client_factory
    from huggingface_hub.utils import _http

    def limit(request: Any) -> None:
        # The client is the whole program's, whose uploads may need longer.
        if request.method in ("GET", "HEAD") or "/paths-info" in request.url.path:
            own = request.extensions["timeout"]
            request.extensions["timeout"] = {step: own[step] or STALL_SECONDS for step in own}

    # The program may have set a factory of its own, as for a proxy. No public name gives it.
    def make(factory: Any = _http._GLOBAL_CLIENT_FACTORY) -> Any:
        client = factory()
        client.event_hooks["request"].append(limit)
        return client

    set_client_factory(make)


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
    causes = list(_causes(error))
    if status := status_of(error):
        # The Hub explains a refusal here, such as how to get access to a gated dataset.
        told = next(filter(None, (_headers(one).get("X-Error-Message") for one in causes)), "")
        answer = f"the server answered {status} {responses.get(status, '')}".rstrip()
        return f"{answer}: {told.rstrip('.')}" if told else answer
    if any("Timeout" in type(cause).__name__ for cause in causes):
        return "the connection stalled and timed out"
    # The outer errors of a failed connection only repeat the address.
    return reason(causes[-1] if is_outage(error) else error)


def retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    for cause in _causes(error):
        headers = _headers(cause)
        # The Hub sends this with every answer. `t` is the time until its limit is lifted.
        if status_of(cause) == 429 and (t := re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))):
            return float(t[1])
        try:
            return Retry().parse_retry_after(headers["Retry-After"])
        except (KeyError, InvalidHeader):
            continue
    return 0


def _headers(error: BaseException) -> Any:
    return getattr(getattr(error, "response", error), "headers", None) or {}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
