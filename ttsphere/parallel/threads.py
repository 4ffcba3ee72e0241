"""Work on the host, shared among the process's cores. NumPy lets threads run side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from ttsphere.native.kernel import cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    items = list(items)
    if len(items) < 2:
        return [*map(function, items)]
    context = copy_context()  # which holds NumPy's handling of errors
    with ThreadPoolExecutor(cores()) as pool:
        return [*pool.map(lambda item: context.copy().run(function, item), items)]
