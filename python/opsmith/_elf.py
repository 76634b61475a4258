"""Looks into a shared library before the loader does, which would crash on a part of one."""

import os
import struct

from ._command import Error

MAGIC = b"\x7fELF"
DYNAMIC_SYMBOLS, NO_CONTENTS = 11, 8


def exported_name(file: int) -> str:
    """The `--func-name` of the library that is open as `file`."""
    length = os.fstat(file).st_size

    def read(start: int, size: int) -> bytes:
        if start + size > length:
            raise Error("the library is cut short")
        return os.pread(file, size, start)

    start, count = struct.unpack("<40xQ12xH2x", read(0, 64))
    sections = list(struct.iter_unpack("<4xI16xQQI20x", read(start, 64 * count)))
    words = set()
    for kind, start, size, link in sections:
        read(start + size * (kind != NO_CONTENTS), 0)
        if kind == DYNAMIC_SYMBOLS and link < count:
            names = read(*sections[link][1:3])
            symbols = struct.iter_unpack("<I20x", read(start, size - size % 24))
            words |= {names[at : names.find(0, at)] for (at,) in symbols}
    found = [
        name.decode(errors="replace")
        for word in words
        if (name := word.removesuffix(b"_signature")) != word
        and name + b"_create" in words
    ]
    if len(found) != 1:
        raise Error(
            "this is not one model that `opsmith compile --emit shared` wrote with the default ABI"
        )
    return found[0]
