"""A lock for a bucket, where no kernel drops the lock of a killed job."""

import contextlib
import threading
import time
import uuid
from typing import Any, Self

from qurious.console import say
from qurious.errors import UserError

RENEWAL_SECONDS = 10.0
MISSED_RENEWALS = 4  # after which the holder counts as dead


class Lease:
    """An object that its holder keeps rewriting. Each write is conditional on the last, and no clocks are compared."""

    def __init__(self, url: str, refusal: str) -> None:
        import tensorstore

        self._store: Any = tensorstore.KvStore.open(url).result()
        self._refusal, self._owner, self._renewals = refusal, uuid.uuid4().hex.encode(), 0
        self._turn, self._done = threading.Lock(), threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        if (seen := self._read()).value:
            say(f"Waiting up to {MISSED_RENEWALS * RENEWAL_SECONDS:.0f} s to see whether the last job is still alive.")
        for _ in range(MISSED_RENEWALS if seen.value else 0):
            time.sleep(RENEWAL_SECONDS)
            if (now := self._read()).value != seen.value:
                if now.value:
                    raise UserError(self._refusal)
                seen = now
                break
        self._replace(seen)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with contextlib.suppress(UserError):  # it runs out by itself
            if (seen := self._read()).value.startswith(self._owner):
                self._write(None, seen)

    def renew(self) -> None:
        """Raises if another job has taken over, as it may while this one is frozen or cut off."""
        with self._turn:
            if not (seen := self._read()).value.startswith(self._owner):
                raise UserError(self._refusal)
            self._replace(seen)

    def _keep_renewing(self) -> None:
        while not self._done.wait(RENEWAL_SECONDS):
            with contextlib.suppress(UserError):  # the trainer renews before each save, and stops there
                self.renew()

    def _replace(self, seen: Any) -> None:
        self._renewals += 1
        if not self._write(b"%s %d" % (self._owner, self._renewals), seen).generation:
            raise UserError(self._refusal)

    def _read(self) -> Any:
        return self._result(self._store.read(""))

    def _write(self, value: bytes | None, seen: Any) -> Any:
        return self._result(self._store.write("", value, if_equal=seen.stamp.generation))

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except ValueError as error:  # TensorStore's type for every failure
            raise UserError(f"{self._store.url} cannot be read or written: {str(error)[:300]}") from error
