"""What instrumented code calls: it turns one mutant on, and notes which mutants would matter.

Both go through the board, a file that every process of a test maps into its memory. So a forked
process needs no descriptor, no right to write, and no orderly exit. A mutant is noted only where
it would have changed something, which leaves far fewer tests to try than its line would.
"""

import ctypes
import mmap
import os
import sys

FILE = os.path.join(os.path.dirname(__file__), ".mutation-board")
CAPACITY = 1 << 15


class Board(ctypes.Structure):
    _fields_ = [
        ("active", ctypes.c_int),  # -1 for no mutant
        ("crashed", ctypes.c_bool),
        ("reached", ctypes.c_ubyte * CAPACITY),
    ]


def _open_board() -> Board:
    """Python's own mmap would keep a descriptor open, which the code under test could notice."""
    # For a child of a run, opening the board would be a write outside the root.
    if "PROBE_ROOT" in os.environ or not os.access(FILE, os.W_OK):
        return Board(active=-1)
    descriptor = os.open(FILE, os.O_RDWR)
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(ctypes.sizeof(Board))
    libc.mmap.restype = ctypes.c_void_p
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address = libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
    os.close(descriptor)
    return Board.from_address(address)


board = _open_board()
_reached = board.reached


def keeps(number: int) -> bool:
    _reached[number] = 1
    return board.active != number


def force(number: int, real: object, forced: bool) -> object:
    return real if bool(real) == forced or keeps(number) else forced


def replace(number: int, real: object, other: object) -> object:
    return real if real == other or keeps(number) else other


def crash(value: object = None) -> object:
    board.crashed = True
    return value


def caught() -> None:
    """In a handler for any exception: one of Python's own there is a bug, not a verdict."""
    error = sys.exception()
    if isinstance(error, Exception) and type(error).__module__ == "builtins":
        crash()


def _uncaught(*details: object) -> None:
    crash()
    sys.__excepthook__(*details)


sys.excepthook = _uncaught
