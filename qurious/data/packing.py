"""Packs examples into rows from their lengths alone.

Rows are designed once, from the histogram of lengths, as patterns such as (300, 148, 64). An epoch then
deals the examples of each length into the places of that length. So every epoch has other neighbours but
the same number of rows, and any row of any epoch is found by division.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

GOLDEN = (5**0.5 - 1) / 2


class Rows(NamedTuple):
    """Row `i` holds `members[starts[i]:stops[i]]`."""

    members: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def reordered(self, order: np.ndarray) -> "Rows":
        return Rows(self.members, self.starts[order], self.stops[order])


def _fill(space: int, stock: dict[int, int]) -> list[int]:
    """Lengths from `stock` that come nearest to `space`, as long as possible. Subset sums are bits."""
    items: list[int] = []
    reachable = [1]
    for length in sorted(stock, reverse=True):
        for _ in range(min(stock[length], space // length)):
            items.append(length)
            reachable.append((reachable[-1] | reachable[-1] << length) & ((2 << space) - 1))
        if reachable[-1] >> space:
            break
    chosen, total = [], reachable[-1].bit_length() - 1
    for item, without in zip(reversed(items), reversed(reachable[:-1]), strict=True):
        if not without >> total & 1:
            chosen.append(item)
            total -= item
    return chosen


def _pattern(stock: Counter[int], capacity: int, even: bool) -> list[int]:
    """A full row around the longest example. With `even`, it takes some of the shortest if that costs no room."""
    per_row = stock.total() * capacity // sum(length * count for length, count in stock.items())
    chosen = [max(stock)]
    best = chosen + _fill(capacity - sum(chosen), stock - Counter(chosen))
    enough = sum(best) - capacity // 128
    for _ in range(even * min(max(per_row // 3, 1), 4)):
        if not (left := stock - Counter(chosen)) or sum(chosen) + min(left) > capacity:
            break
        chosen = [*chosen, min(left)]
        if sum(pattern := chosen + _fill(capacity - sum(chosen), stock - Counter(chosen))) >= enough:
            best = pattern
    return best


def design(lengths: np.ndarray, capacity: int) -> Rows:
    """Rows whose members are lengths, with a place for each of `lengths`.

    Where short examples abound, the tightest packing leaves rows with nothing else, and so with too many
    targets. Spending them evenly mends that, unless they are needed to fill gaps.
    """
    even, tight = (_design(lengths, capacity, even) for even in (True, False))
    return even if len(even.starts) <= 1.015 * len(tight.starts) else tight


def _design(lengths: np.ndarray, capacity: int, even: bool) -> Rows:
    stock = Counter({length: int(count) for length, count in enumerate(np.bincount(lengths)) if count})
    places, sizes = [], []
    while stock:
        pattern = _pattern(stock, capacity, even)
        needs = Counter(pattern)
        repeats = min(stock[length] // count for length, count in needs.items())
        stock -= Counter({length: count * repeats for length, count in needs.items()})
        places.append(np.tile(np.array(pattern, np.int32), repeats))
        sizes.append(np.full(repeats, len(pattern)))
    stops = np.concatenate(sizes).cumsum()
    return Rows(np.concatenate(places), stops - np.concatenate(sizes), stops)


def deal(rows: Rows, lengths: np.ndarray, random: np.random.Generator) -> Rows:
    """Puts a random example of the right length in each place of designed rows."""
    shuffled = random.permutation(len(lengths))
    members = np.empty_like(shuffled)
    members[np.argsort(rows.members, kind="stable")] = shuffled[np.argsort(lengths[shuffled], kind="stable")]
    return Rows(members, rows.starts, rows.stops)


def balance(rows: Rows, weights: np.ndarray, random: np.random.Generator) -> Rows:
    """Shuffles rows so that any run of them has close to its share of `weights`.

    Positions take their rank from the golden-ratio sequence, which is evenly spread in every window. That
    lets a device's targets share one short array, whatever the mesh.
    """
    totals = np.add.reduceat(weights[rows.members].astype(np.int64), rows.starts)
    count = len(totals)
    order = np.empty(count, np.int64)
    order[np.argsort((np.arange(count) * GOLDEN + random.random()) % 1)] = np.argsort(totals + random.random(count))
    return rows.reordered(order)


def singles(count: int) -> Rows:
    return Rows(np.arange(count), np.arange(count), np.arange(1, count + 1))


def bucket(sizes: np.ndarray, batch_size: int, random: np.random.Generator) -> Rows:
    """One example a row, in batches of similar size. Empty rows complete the last batch."""
    shuffled = random.permutation(len(sizes))
    pools = np.arange(len(sizes)) // (batch_size * 16)
    members = shuffled[np.lexsort((sizes[shuffled], pools))]
    batches = random.permutation(-(-len(sizes) // batch_size))
    starts = (batches[:, None] * batch_size + np.arange(batch_size)).ravel()
    return Rows(members, np.minimum(starts, len(sizes)), np.minimum(starts + 1, len(sizes)))
