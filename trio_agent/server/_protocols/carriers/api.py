"""One request to a carrier's REST API. None is ever sent twice, since it may ring someone."""

from typing import Any

import httpx
import trio

from ...._net.http import new_http_client
from ....actors.core.runtime import Runtime
from ....actors.errors import TrioAgentError

TIMEOUT = 10.0


class CarrierError(TrioAgentError):
    def __init__(self, message: str, *, status: int | None = None, may_have_acted: bool) -> None:
        super().__init__(message)
        self.status = status
        self.may_have_acted = may_have_acted
        """The request was sent, and no answer says that the carrier turned it down."""


async def call_api(
    runtime: Runtime, carrier: str, secret: str, method: str, url: str, **request: Any
) -> dict[str, Any]:
    """Return the answer's JSON object, or an empty one. `secret` is kept out of errors."""
    client = await new_http_client(runtime, url, timeout=httpx.Timeout(None, connect=TIMEOUT / 2))
    try:
        with trio.fail_after(TIMEOUT):
            async with client:
                answer = await client.request(method, url, **request)
    except (httpx.HTTPError, trio.TooSlowError) as error:
        sent = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        message = f"cannot reach {carrier}'s API: {type(error).__name__}"
        raise CarrierError(message, may_have_acted=sent) from None
    if not answer.is_success:
        status, said = answer.status_code, answer.text.replace(secret, "***")[:300]
        message = f"{carrier}'s API answered HTTP {status}: {said}"
        raise CarrierError(message, status=status, may_have_acted=status >= 500)
    try:
        body = answer.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
