"""Mends a leak in the components that componentize-py 0.25.1 makes.

Its runtime copies each `list<u8>` that goes to the host, and nothing frees the copy. An instance
would grow by the size of its output. So wherever the generated bindings ask for a list and get
such a copy, this adds the call with which they free their own buffers after the host has read them.
A release that frees the copy itself must not get this patch.
"""

import re
from collections.abc import Iterator

from . import BuildError

_HEADER_BYTES = 8
_MODULE_SECTION = 1  # of a component
_IMPORT_SECTION, _CODE_SECTION = 2, 10
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_FUNCTION_IMPORT = re.compile(rb"\x03env.(\w+)\x00" + _NUMBER, re.DOTALL)

_LOCAL_GET, _CALL, _IF, _END, _ONE = b"\x20", b"\x10", b"\x04\x40", b"\x0b", b"\x41\x01"
_ADDRESS = rb"\x20%b(?:\x41%b\x6a)?" % (_NUMBER, _NUMBER)


def mend(component: bytes) -> bytes:
    mended = component[:_HEADER_BYTES] + b"".join(
        _section(kind, _mend_module(contents) if kind == _MODULE_SECTION else contents)
        for kind, contents in _sections(component)
    )
    if len(mended) == len(component):
        raise BuildError("componentize-py made bindings that weir does not recognize")
    return mended


def _mend_module(module: bytes) -> bytes:
    sections = list(_sections(module))
    imports = dict(sections).get(_IMPORT_SECTION, b"")
    if b"wit_dylib_pop_list" not in imports:
        return module
    functions = _FUNCTION_IMPORT.findall(imports)
    pop_list = _write_number(functions.index(b"wit_dylib_pop_list"))
    free = _write_number(functions.index(b"wit_dylib_dealloc_bytes"))
    return module[:_HEADER_BYTES] + b"".join(
        _section(kind, _mend_code(contents, pop_list, free) if kind == _CODE_SECTION else contents)
        for kind, contents in sections
    )


def _mend_code(code: bytes, pop_list: bytes, free: bytes) -> bytes:
    # length = pop_list(context, type, address); pointer = *address; if pointer == 0 ...
    asks_for_list = re.compile(
        rb"\x20(?P<context>%b)\x41%b%b\x10%b\x21(?P<length>%b)%b\x28\x02\x00\x21(?P<pointer>%b)"
        rb"(?=\x20(?P=pointer)\x45\x04\x40)"
        % (_NUMBER, _NUMBER, _ADDRESS, re.escape(pop_list), _NUMBER, _ADDRESS, _NUMBER)
    )

    def and_free(match: re.Match[bytes]) -> bytes:
        """if pointer != 0: dealloc_bytes(context, pointer, length, alignment=1, defer=1)"""
        context, pointer, length = (_LOCAL_GET + match[n] for n in ("context", "pointer", "length"))
        call = context + pointer + length + _ONE + _ONE + _CALL + free
        return match[0] + pointer + _IF + call + _END

    count, at = _read_number(code, 0)
    mended = code[:at]
    for _ in range(count):
        size, at = _read_number(code, at)
        body = asks_for_list.sub(and_free, code[at : (at := at + size)])
        mended += _write_number(len(body)) + body
    return mended


def _sections(wasm: bytes) -> Iterator[tuple[int, bytes]]:
    at = _HEADER_BYTES
    while at < len(wasm):
        kind = wasm[at]
        size, at = _read_number(wasm, at + 1)
        yield kind, wasm[at : (at := at + size)]


def _section(kind: int, contents: bytes) -> bytes:
    return bytes([kind]) + _write_number(len(contents)) + contents


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    """An unsigned LEB128 number, and where it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    rest, end = _read_number(data, at + 1)
    return rest << 7 | data[at] & 0x7F, end


def _write_number(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _write_number(number >> 7)
