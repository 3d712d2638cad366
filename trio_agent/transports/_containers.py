"""What an audio file's container says of its length. libsndfile forgives a cut-off file."""

import os
import re
import struct
from io import FileIO

_PLACEHOLDER = 0x7F000000
"""A program that streams a file writes zero, or about 2 or 4 GiB, for the length to come."""
_MOST_CHUNKS = 1000
_LONGEST_OGG_PAGE = 65307
_LOGGED_SIZE = re.compile(r"(?:SSND|Riff size|riff|Data Size) *: (\d+) \(should be (\d+)\)")


def _read_at(file: FileIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _size(file: FileIO) -> int:
    return os.fstat(file.fileno()).st_size


def _find_wav_data(file: FileIO) -> tuple[int, int] | None:
    """Where a WAV file's audio starts, and how many bytes of it the header promises."""
    if _read_at(file, 0, 4) != b"RIFF":
        return None
    position = 12
    for _ in range(_MOST_CHUNKS):
        if len(head := _read_at(file, position, 8)) < 8:
            break
        name, length = struct.unpack("<4sI", head)
        if name == b"data":
            return position + 8, length
        position += 8 + length + length % 2
    return None


def find_unset_wav_length(file: FileIO) -> int | None:
    """The position of a WAV file's length field, if it was left at zero and audio follows."""
    start, length = _find_wav_data(file) or (0, None)
    if length == 0 and _read_at(file, start, 4) not in (b"", b"LIST", b"id3 "):
        return start - 4
    return None


def is_cut_off(file: FileIO) -> bool:
    """Whether a WAV or an Ogg file ends in the middle of what it announced."""
    if data := _find_wav_data(file):
        start, length = data
        # Some writers count a padding byte that they leave out.
        return length < _PLACEHOLDER and start + length > _size(file) + 1
    if _read_at(file, 0, 4) != b"OggS":
        return False
    # Voice notes often lack the end-of-stream flag, so only a broken last page counts.
    tail = _read_at(file, max(0, _size(file) - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def log_shows_cut(log: str) -> bool:
    """The same for the rarer containers, from libsndfile's notes on the header."""
    sizes = _LOGGED_SIZE.findall(log)
    return any(int(found) + 8 < int(promised) < _PLACEHOLDER for promised, found in sizes)


def mp3_states_length(file: FileIO) -> bool:
    """Without such a header the decoder guesses the length, from the first frame."""
    head, start = _read_at(file, 0, 10), 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    return bool(re.search(b"Xing|Info", _read_at(file, start, 64)))
