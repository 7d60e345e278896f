"""Reads forwards through bytes that arrive in chunks."""

from collections.abc import Iterator


class Source:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._data = b""
        self._at = 0

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end. They stay unread."""
        while len(self._data) - self._at < size and (more := next(self._chunks, None)) is not None:
            self._data, self._at = self._data[self._at :] + more, 0
        return self._data[self._at : self._at + size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._at += len(data)
        return data

    def take(self, size: int) -> Iterator[bytes]:
        """Read `size` bytes, in chunks."""
        while size and self.peek(1):
            data = self.read(min(size, len(self._data) - self._at))
            size -= len(data)
            yield data

    def until(self, marker: bytes) -> Iterator[bytes]:
        """Read, in chunks, up to the next `marker` or else to the end."""
        while (head := self.peek(len(marker))) and head != marker:
            end = self._data.find(marker, self._at)
            # The last few bytes may begin a marker that ends in the next chunk.
            end = end if end >= 0 else len(self._data) - len(marker) + 1
            yield self.read(max(1, end - self._at))

    def skip_to(self, marker: bytes) -> bool:
        """Move to the next `marker`, and say whether there is one."""
        drain(self.until(marker))
        return bool(self.peek(1))


def drain(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass
