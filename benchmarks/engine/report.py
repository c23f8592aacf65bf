"""Print tables and verdicts."""

from collections.abc import Iterable, Sequence


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[str(cell) for cell in row] for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def verdicts(*targets: tuple[str, float, float]) -> bool:
    """Each is what was measured, its value and its limit. Returns whether all are met."""
    for what, value, limit in targets:
        word = "met" if value <= limit else "MISSED"
        print(f"{word}: {what} is {value:.3g}; the limit is {limit:g}")
    return all(value <= limit for _, value, limit in targets)
