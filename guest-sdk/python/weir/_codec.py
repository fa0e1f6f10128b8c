"""The three encodings that weir hands to guests: `json`, `string` and `bytes`."""

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import partial
from json.encoder import c_make_encoder, encode_basestring  # type: ignore[attr-defined]
from typing import Any, Literal, NoReturn, get_args, get_origin
from uuid import UUID

from ._column import Cell
from ._convert import MISFITS, any_dict, converter, members_read, to_json
from ._errors import StateError, WeirError
from ._hints import without_none

# Only a component has this extension. It does what is ordinary, and calls a fallback for the rest.
try:
    import _weir_json  # type: ignore[import-not-found]
except ImportError:
    _weir_json = None

Decode = Callable[[Cell], Any]
Encode = Callable[[Any], Cell]

_WRITTEN_AS_TEXT = (Any, object, str, Decimal, UUID, datetime, date, time)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# `json.loads` and `json.dumps` spend longer getting to these than a small record spends in them.
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_decimal_decoder = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=Decimal)
_write = c_make_encoder(None, to_json, encode_basestring, None, ":", ",", False, False, False)


def decoder(
    encoding: str, hint: Any, role: str, *, is_state: bool = False, is_checked: bool = True
) -> Decode:
    """Reads cells as the type `hint`. An error calls them `role`.

    State will be written back, so it must be read whole. Without `is_checked`, the hint only
    tells text from JSON.
    """
    wanted = without_none(hint)
    if encoding == "bytes" and all(member in (Any, object) for member in wanted):
        return lambda cell: cell
    if encoding != "json" and wanted == [bytes]:
        return lambda cell: cell
    as_text = encoding != "json" and any(map(_is_text, wanted))
    convert, has_decimals = converter(hint if is_checked else Any, whole=is_state)
    fault = StateError if is_state else WeirError
    parse: Callable[[bytes], Any] = bytes.decode
    if not as_text:
        parse = partial(_parse, _decimal_decoder if has_decimals else _decoder)

    def converting(parse: Callable[[bytes], Any]) -> Decode:
        def decode(cell: Cell) -> Any:
            if cell is None:
                return None
            try:
                return parse(cell) if convert is None else convert(parse(cell))
            except MISFITS as error:
                raise fault(f"cannot read the {role}: {error}") from error

        return decode

    if _weir_json is None or as_text or has_decimals:
        return converting(parse)
    if convert is None:
        return partial(_weir_json.read, converting(parse))
    if convert is any_dict:
        return partial(_weir_json.read_object, None, converting(parse))
    if not is_state and (names := members_read(hint)) is not None:
        return converting(partial(_weir_json.read_object, names, parse))
    return converting(partial(_weir_json.read, parse))


def _parse(parser: Any, cell: bytes) -> Any:
    text = cell.decode()
    try:
        value, end = parser.scan_once(text, 0)
    except StopIteration:
        end = -1
    # Otherwise there is white space to skip, or an error to explain.
    return value if end == len(text) else parser.decode(text)


def state_encoder(encoding: str, hint: Any, checked: Encode) -> Encode:
    """Leaves to `checked` each value that might not be read back the same as `hint`."""
    convert, has_decimals = converter(hint, whole=True)
    if _weir_json is None or encoding != "json" or has_decimals or convert not in (None, any_dict):
        return checked
    plain: Encode = partial(_weir_json.write, None, checked)
    if convert is None:
        return plain
    return lambda value: plain(value) if type(value) is dict else checked(value)


def read_back(decode: Decode, cell: Cell) -> Any:
    """Decodes state before it is stored, when a misfit is still the fault of one record."""
    try:
        return decode(cell)
    except StateError as error:
        raise WeirError(f"a value does not fit the type it is stored as: {error.cause}") from None


def _is_text(hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return all(isinstance(choice, str) for choice in get_args(hint))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return all(isinstance(choice.value, str) for choice in hint)
    return hint in _WRITTEN_AS_TEXT


def _write_json(value: Any) -> Cell:
    if value is None:
        return None
    try:
        return "".join(_write(value, 0)).encode()
    except (ValueError, TypeError) as error:
        raise WeirError(f"cannot write JSON: {error}") from error


_encode_json: Encode = _write_json
if _weir_json is not None:
    _encode_json = partial(_weir_json.write, to_json, _write_json)


def _encode_string(value: Any) -> Cell:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value.decode().encode()
    cell = _encode_json(value)
    return _encode_string(json.loads(cell)) if cell and cell.startswith(b'"') else cell


def _encode_bytes(value: Any) -> Cell:
    if value is None:
        return None
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise WeirError(f"the `bytes` format takes bytes or text, not {type(value).__name__}")


ENCODERS: dict[str, Encode] = {
    "json": _encode_json,
    "string": _encode_string,
    "bytes": _encode_bytes,
}


def encode_key(encoding: str, key: Any) -> bytes:
    """For a key that names something, and so cannot be null."""
    cell = ENCODERS[encoding](key)
    if cell is None:
        raise WeirError("a key cannot be None here")
    return cell
