"""Fetches one file over HTTP, going on from wherever an earlier try stopped."""

import fcntl
import http.client
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import IO

from qurious.console import progress, say
from qurious.errors import UserError

TIMEOUT_SECONDS = 60
RETRY_WAITS = (0, 1, 5, 20)
_PASSING_STATUSES = (408, 416, 429, 500, 502, 503, 504)
_NETWORK_ERRORS = (urllib.error.URLError, http.client.HTTPException, ssl.SSLError, ConnectionError, TimeoutError)


def fetch(url: str, destination: Path) -> None:
    """Bytes gather in a hidden file, which readers skip, and take `destination`'s name once whole."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{destination.name}.partial")
    version = partial.with_suffix(".version")
    with partial.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{destination}: another process is downloading it; let that one finish") from None
        try:
            _fetch_with_retries(url, file, version, destination.name)
            file.flush()
            partial.replace(destination)
        finally:
            if not file.tell():
                partial.unlink(missing_ok=True)
            if not partial.exists():
                version.unlink(missing_ok=True)


def _fetch_with_retries(url: str, file: IO[bytes], version: Path, name: str) -> None:
    waits, furthest = iter(RETRY_WAITS), file.tell()
    while True:
        try:
            return _fetch_rest(url, file, version, name)
        except urllib.error.HTTPError as error:
            error.close()
            cause = f"HTTP {error.code} {error.reason}"
            if error.code not in _PASSING_STATUSES:
                raise UserError(f"{url}: {cause}; check the name, or give a --mirror that has it") from None
            if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                _empty(file)
        except _NETWORK_ERRORS as error:
            cause = str(getattr(error, "reason", error))
        if file.tell() > furthest:  # A long download may be cut any number of times, so long as it advances.
            waits, furthest = iter(RETRY_WAITS), file.tell()
        if (wait := next(waits, None)) is None:
            raise UserError(f"{url}: {cause}; the same command again goes on from here")
        say(f"{name}: {cause}; trying again")
        time.sleep(wait)


def _fetch_rest(url: str, file: IO[bytes], version: Path, name: str) -> None:
    headers = {"User-Agent": "qurious"}
    held = version.read_text() if file.tell() and version.exists() else ""
    if held:
        # One byte of overlap keeps the range valid when all that remained was the renaming.
        headers["Range"] = f"bytes={file.tell() - 1}-"
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=TIMEOUT_SECONDS) as reply:
        if reply.headers.get_content_type() == "text/html":
            raise UserError(f"{url}: the server sent a web page, not the file; check the address and your proxy")
        resumed = reply.status == http.HTTPStatus.PARTIAL_CONTENT
        span, _, size = reply.headers.get("Content-Range", "").rpartition("/")
        size = size if resumed else reply.headers.get("Content-Length", "")
        offered = f"{size} {reply.headers.get('ETag') or reply.headers.get('Last-Modified')}"
        if not resumed:
            _empty(file)
            version.write_text(offered)
        elif offered == held and span.startswith(f"bytes {file.tell() - 1}-"):
            reply.read(1)
        else:
            _empty(file)
            raise ConnectionError("the file has changed on the server")
        total = int(size) if size.isdigit() else None
        with progress(name, total=total, initial=file.tell(), unit="B", unit_scale=True) as bar:
            while chunk := reply.read1(1 << 20):
                bar.update(file.write(chunk))
    if total not in (None, file.tell()):
        raise ConnectionError(f"the connection closed after {file.tell():,} of {total:,} bytes")


def _empty(file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
