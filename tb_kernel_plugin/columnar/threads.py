"""NumPy releases the GIL, so work on long arrays can share the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def side_by_side(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    """Both results. Neither function may change what the other reads."""
    with ThreadPoolExecutor(1) as other_core:
        running = other_core.submit(second)
        return first(), running.result()
