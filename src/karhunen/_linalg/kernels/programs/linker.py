"""Joining a compiled function to its constants.

The numbers and formulas are those of the ELF supplements for x86-64 and for 64-bit ARM.
"""

import struct

from karhunen._linalg.kernels.programs.program import LINE

_SYMBOL, _RELOCATION = struct.Struct("<6xHQ8x"), struct.Struct("<QIIq")
_X86_DISTANCE, _ARM_PAGE = 2, 275
_ARM_OFFSETS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
"""For an addition, and loads of 1 to 16 bytes: the low bits of the offset that are left out."""


def link(sections: list[tuple[bytes, bytes]]) -> bytes:
    """Return an object's code followed by its constants, from the names and bytes of its sections.

    ARM code reaches a constant by its page, so the result must be loaded at the start of one.
    """
    by_name = dict(sections)
    image, starts = bytearray(by_name[b".text"]), {}
    for number, (name, content) in enumerate(sections):
        if name.startswith(b".rodata"):
            image += bytes(-len(image) % LINE)
            starts[number] = len(image)
            image += content
    symbols = list(_SYMBOL.iter_unpack(by_name[b".symtab"]))
    for place, kind, symbol, addend in _RELOCATION.iter_unpack(by_name.get(b".rela.text", b"")):
        section, offset = symbols[symbol]
        if section not in starts:
            raise LookupError("A kernel refers to something other than its own constants.")
        word = int.from_bytes(image[place : place + 4], "little")
        word |= _field(kind, place, starts[section] + offset + addend)
        image[place : place + 4] = word.to_bytes(4, "little")
    return bytes(image)


def _field(kind: int, place: int, constant: int) -> int:
    """Return the bits by which an instruction at one place refers to a constant at a later one."""
    if kind == _X86_DISTANCE:
        return constant - place
    if kind == _ARM_PAGE:
        pages = (constant >> 12) - (place >> 12)
        return (pages & 3) << 29 | (pages >> 2) << 5
    return (constant & 0xFFF) >> _ARM_OFFSETS[kind] << 10
