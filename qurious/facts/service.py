"""A polite client of a JSON service: one request at a time, and it waits when told to."""

import dataclasses
import importlib.metadata
import time
from typing import Any

import requests
import urllib3

from qurious.console import say
from qurious.errors import UserError

ATTEMPTS = 5
TIMEOUT_SECONDS = 30
LONGEST_WAIT_SECONDS = 300
PASSING_STATUSES = {429, 500, 502, 503, 504}
PASSING_CODES = {"maxlag", "ratelimited"}  # MediaWiki sends these with status 200.


@dataclasses.dataclass
class Service:
    url: str
    contact: str = ""
    key: str = dataclasses.field(default="", repr=False)
    session: requests.Session = dataclasses.field(default_factory=requests.Session, repr=False)

    def get(self, parameters: dict[str, Any]) -> dict[str, Any]:
        for attempt in range(1, ATTEMPTS + 1):
            wait = 2.0**attempt
            try:
                # No redirects: they would carry the key to another host.
                response = self.session.get(
                    self.url, params=parameters, headers=self._headers(), timeout=TIMEOUT_SECONDS, allow_redirects=False
                )
            except ValueError as error:
                raise self.failure(f"cannot be asked ({type(error).__name__})") from None
            except requests.RequestException as error:
                trouble = f"cannot be reached ({type(error).__name__})"
            else:
                reply, code, trouble = _read(response)
                if not trouble:
                    return reply
                if response.status_code not in PASSING_STATUSES and code not in PASSING_CODES:
                    raise self.failure(trouble)
                wait = _retry_after(response, default=wait)
            if wait > LONGEST_WAIT_SECONDS:
                raise self.failure(f"{trouble}, and asks for a pause of {wait:.0f} s")
            if attempt < ATTEMPTS:
                say(f"{self._about(trouble)}; trying again in {wait:.0f} s")
                time.sleep(wait)
        raise self.failure(trouble)

    def failure(self, trouble: str) -> UserError:
        return UserError(f"{self._about(trouble)}. Replies so far are cached: the same command continues")

    def _about(self, trouble: str) -> str:
        message = f"{self.url} {trouble}"
        return message.replace(self.key, "[key]") if self.key else message

    def _headers(self) -> dict[str, str]:
        version = importlib.metadata.version("qurious")
        about = self.contact or "question rewriting"
        headers = {"User-Agent": f"qurious/{version} ({about}) {requests.utils.default_user_agent()}"}
        # In a header the key stays out of URLs, and so out of every log of them.
        return headers | {"X-Goog-Api-Key": self.key} if self.key else headers


def _read(response: requests.Response) -> tuple[dict[str, Any], str, str]:
    """The reply, the service's error code, and what went wrong, if anything did."""
    try:
        reply = response.json()
    except ValueError:
        reply = None
    answered = f"answered {response.status_code}"
    if not isinstance(reply, dict):
        return {}, "", f"{answered} without a JSON object"
    if isinstance(error := reply.get("error"), dict):
        code = str(error.get("code"))
        return {}, code, f"{answered}: {str(error.get('message') or error.get('info') or code).rstrip('.')}"
    return reply, "", "" if response.status_code == 200 else answered


def _retry_after(response: requests.Response, default: float) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, urllib3.exceptions.InvalidHeader):
        return default
