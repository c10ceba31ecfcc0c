"""Runs a generator in a second process, so that reading overlaps with tokenising.

`multiprocessing` would either fork a process that has JAX's threads or run the user's script again,
so the worker is a fresh interpreter that imports the generator's module alone.
"""

import importlib
import marshal
import os
import queue
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from qurious.errors import UserError

BATCH_BYTES = 1 << 20
BATCHES_AHEAD = 32  # The caller works in bursts, and a pipe alone holds too little to ride them out.


def in_worker(generator: Callable[..., Iterator[Any]], *arguments: Any, tally: Counter[str]) -> Iterator[Any]:
    """Yields what `generator(*arguments, tally)` does. Arguments and items are built-in values."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is the parent's to report.
    ) as process:
        assert process.stdin and process.stdout
        try:
            marshal.dump((generator.__module__, generator.__name__, arguments), process.stdin)
            process.stdin.flush()
            while True:
                try:
                    batch, counts, error = marshal.loads(marshal.load(process.stdout))
                except EOFError:
                    raise ChildProcessError(f"the reading process ended with status {process.wait()}") from None
                yield from map(marshal.loads, batch)
                if error:
                    raise UserError(error)
                if counts is not None:
                    tally.update(counts)
                    return
        finally:
            process.kill()


def _serve() -> None:
    module, name, arguments = marshal.load(sys.stdin.buffer)
    outbox: queue.Queue[bytes] = queue.Queue(BATCHES_AHEAD)

    def send() -> None:
        try:
            while True:
                marshal.dump(outbox.get(), sys.stdout.buffer)
                sys.stdout.buffer.flush()
        finally:
            os._exit(1)

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # Returns when the parent's end closes, however the parent dies.
        os._exit(0)

    watcher = threading.Thread(target=exit_with_parent, daemon=True)
    watcher.start()
    threading.Thread(target=send, daemon=True).start()

    tally: Counter[str] = Counter()
    batch: list[bytes] = []
    size, failure = 0, None
    try:
        for item in getattr(importlib.import_module(module), name)(*arguments, tally):
            batch.append(marshal.dumps(item))
            size += len(batch[-1])
            if size >= BATCH_BYTES:
                outbox.put(marshal.dumps((batch, None, None)))
                batch, size = [], 0
    except (UserError, OSError) as error:
        failure = str(error)
    outbox.put(marshal.dumps((batch, dict(tally), failure)))
    watcher.join()


if __name__ == "__main__":
    _serve()
