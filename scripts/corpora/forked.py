"""Calls a function in a process of its own, so that its mounts and namespaces end with it."""

from collections.abc import Callable
from typing import TypeVar

import multiprocess

T = TypeVar("T")


def call(work: Callable[[], T]) -> T:
    context = multiprocess.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=lambda: writer.send(work()))
    process.start()
    writer.close()
    try:
        result: T = reader.recv()
    except EOFError:
        raise SystemExit("scripts/corpus stopped on the error above.") from None
    finally:
        process.join()
        reader.close()
    return result
