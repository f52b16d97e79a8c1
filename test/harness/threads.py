"""Work that goes on beside a test."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def in_threads(
    work: Callable[[threading.Event, T], object], arguments: Iterable[T]
) -> Iterator[None]:
    """Calls work(stop, argument) on a thread for each argument. The block's end sets stop."""
    stop = threading.Event()
    threads = [threading.Thread(target=work, args=(stop, argument)) for argument in arguments]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
