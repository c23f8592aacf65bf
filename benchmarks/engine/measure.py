"""Take samples side by side, and sum them up."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    effort: float = 1.0
    database: str | None = None

    def rounds(self, usual: int) -> int:
        return max(2, round(usual * self.effort))


def interleave(
    sides: Mapping[K, Callable[[], T]], rounds: int, warm_up: int = 1
) -> dict[K, list[T]]:
    """Each round runs every side, starting one further on, so that drift hits all alike."""
    names = list(sides)
    samples: dict[K, list[T]] = {name: [] for name in names}
    for number in range(-warm_up, rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            sample = sides[name]()
            if number >= 0:
                samples[name].append(sample)
    return samples


def milliseconds(
    action: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    began = clock()
    action()
    return (clock() - began) * 1000


def ratios(values: Sequence[float], bases: Sequence[float]) -> list[float]:
    """Round by round."""
    return [value / base for value, base in zip(values, bases, strict=True)]


def spread(values: Sequence[float], digits: int = 1) -> str:
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
