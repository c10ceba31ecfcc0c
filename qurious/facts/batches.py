"""Working on a stream a batch at a time, so that memory stays flat and the order is kept."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from qurious.specs.base import Record

T = TypeVar("T")
U = TypeVar("U")
Hypotheses = list[tuple[str, float]]
# For each record, in order, its n best texts with their log-probabilities, best first.
Generate = Callable[[Iterable[Record], int], Iterator[Hypotheses]]

BATCH_SIZE = 256
# A worker takes seconds to load spaCy, so a small job is over sooner without any.
BATCHES_BEFORE_WORKERS = 4


def batched(items: Iterable[T]) -> Iterator[list[T]]:
    items = iter(items)
    while batch := list(itertools.islice(items, BATCH_SIZE)):
        yield batch


def generate_for(generate: Generate, groups: Sequence[Sequence[Record]], n: int) -> list[list[Hypotheses]]:
    """Decodes all groups in one call, which is what keeps the model's batches full."""
    requests = [request for group in groups for request in group]
    replies = iter(list(generate(requests, n)) if requests else ())
    return [list(itertools.islice(replies, len(group))) for group in groups]


def in_parallel(work: Callable[[list[T]], list[U]], items: Iterable[T], workers: int) -> Iterator[U]:
    """Applies `work`, a module's function from a batch to its results, on up to `workers` processes."""
    batches = batched(items)
    ahead = list(itertools.islice(batches, BATCHES_BEFORE_WORKERS + 1))
    batches = itertools.chain(ahead, batches)
    if workers == 1 or len(ahead) <= BATCHES_BEFORE_WORKERS:
        yield from itertools.chain.from_iterable(map(work, batches))
        return
    pool = concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    # Executor.map would read the whole input first.
    running: collections.deque[concurrent.futures.Future[list[U]]] = collections.deque()
    try:
        for batch in batches:
            running.append(pool.submit(work, batch))
            if len(running) > 2 * workers:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to report, and a worker must not outlive a parent that is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
