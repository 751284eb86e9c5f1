"""The API's logic is written once, as coroutines. Given calls that block in place of waiting, they need no loop."""

from collections.abc import AsyncGenerator, Awaitable, Generator
from typing import TypeVar

T = TypeVar("T")


def result_of(call: Awaitable[T]) -> T:
    try:
        call.__await__().send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a blocking call waited for an event loop")


def items_of(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield result_of(anext(source))
    except StopAsyncIteration:
        return
    finally:
        result_of(source.aclose())
