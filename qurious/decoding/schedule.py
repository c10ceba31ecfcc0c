"""Sorts inputs into a few compiled shapes, and into groups that fill the encoder."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    slots: int  # examples decoded at once
    length: int  # of the longest input
    group: int  # examples encoded at once, at most
    tokens: int  # tokens encoded at once, at most


def _power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def plan(lengths: Sequence[int], most_slots: int) -> Iterator[tuple[Shape, list[list[int]]]]:
    """Shapes, each with its groups of indices. Short inputs get a shape of their own only if they are many."""
    sizes = np.array(lengths)
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        length = max(_power_of_two(int(sizes[waiting[0]])), 64)
        long = int((sizes[waiting] > length // 2).sum())
        count = long if length > 64 and len(waiting) - long >= 8 * most_slots else len(waiting)
        chosen, waiting = waiting[:count], waiting[count:]
        slots = min(most_slots, _power_of_two(count))
        typical = slots if count <= slots else max(slots // 4, 1)  # small groups keep the slots full
        grain = max(typical * length // 8, 64)
        tokens = max(-(-int(sizes[chosen].mean() * min(typical, count)) // grain) * grain, length)
        shape = Shape(slots, length, min(2 * typical, slots), tokens)
        yield shape, _groups(sizes, list(chosen[::-1]), shape)


def _groups(sizes: np.ndarray, ascending: list[int], shape: Shape) -> list[list[int]]:
    """Takes from both ends, so that groups are alike, and closes each with the best fit."""
    groups = []
    while ascending:
        group: list[int] = []
        room = shape.tokens
        while ascending and len(group) < shape.group and sizes[ascending[0]] <= room:
            longest = bisect.bisect_right(ascending, room, key=sizes.__getitem__) - 1
            group.append(int(ascending.pop(0 if len(group) % 2 and room > shape.length else longest)))
            room -= sizes[group[-1]]
        groups.append(group)
    return groups
