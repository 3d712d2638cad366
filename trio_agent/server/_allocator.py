"""Keeps a worker's memory flat when native threads come and go with its calls."""

import ctypes
import os
import platform

_M_ARENA_MAX, _ARENAS = -8, 2


def limit_arenas() -> None:
    """glibc gives threads up to eight heaps a core, and a room's threads leave 15 MB in each.

    It fixes its limit once a few threads have run, so call this before any model is loaded.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
