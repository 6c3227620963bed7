"""Reads JSON into annotated types, describes them as JSON Schema, and writes them back.

Annotations are examined once, when the policy is built, so a call pays only for the reading.
"""

import dataclasses
import json
import re
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|d) ?")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern})+")
_SHOWN_CHARACTERS = 60


class Mismatch(ValueError):
    """A value does not fit its type. It shows as `rules[0].wait: what is wrong`."""

    path = ""

    def __str__(self) -> str:
        problem = super().__str__()
        return f"{self.path.removeprefix('.')}: {problem}" if self.path else problem


@dataclasses.dataclass(frozen=True)
class Codec:
    read: Callable[[Any], Any]
    schema: dict[str, Any]


def codec_for(kind: Any, within: tuple[type, ...] = ()) -> Codec:
    """Raises TypeError for a type that JSON cannot hold."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if origin in (Union, UnionType):
        return _union([codec_for(each, within) for each in arguments if each is not NoneType], kind)
    if origin is Literal:
        return _choice([(each, each) for each in arguments])
    if origin is dict:
        key, value = arguments or (str, Any)
        return _mapping(key, codec_for(value, within))
    if origin is tuple and arguments and arguments[-1] is not ...:
        return _tuple([codec_for(each, within) for each in arguments])
    if origin in (list, tuple, set, frozenset):
        return _collection(origin, codec_for(arguments[0] if arguments else Any, within))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _choice([(member.value, member) for member in kind])
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        if kind in within:
            raise TypeError(f"{kind.__name__} holds itself, which settings and state cannot")
        return _record(kind, (*within, kind))
    if _is_zone(kind):
        return Codec(lambda value: _zone(kind, value), {"type": "string"})
    raise TypeError(f"settings and state cannot hold {kind!r}")


def _is_zone(kind: object) -> bool:
    # Natively, zoneinfo is slow to import, and few policies need it.
    return "zoneinfo" in sys.modules and kind is sys.modules["zoneinfo"].ZoneInfo


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if _is_zone(type(value)):
        return value.key
    raise TypeError(f"settings and state cannot hold a {type(value).__name__}")


write = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


def _expected(what: str, value: Any) -> Mismatch:
    return Mismatch(f"expected {what}, not {write(value)[:_SHOWN_CHARACTERS]}")


def _at(step: str | int, codec: Codec, value: Any) -> Any:
    try:
        return codec.read(value)
    except Mismatch as mismatch:
        mismatch.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + mismatch.path
        raise


def _exactly(kind: type, what: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not kind:
            raise _expected(what, value)
        return value

    return read


_list = _exactly(list, "a list")
_dict = _exactly(dict, "a map")
_text = _exactly(str, "text")


def _integer(value: Any) -> int:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise _expected("a whole number", value)


def _number(value: Any) -> float:
    if type(value) is float or (type(value) is int and abs(value) <= sys.float_info.max):
        return float(value)
    raise _expected("a number", value)


def _duration(value: Any) -> timedelta:
    try:
        if type(value) in (int, float):
            return timedelta(seconds=value)
        if type(value) is str and _DURATION.fullmatch(value):
            parts = _DURATION_PART.findall(value)
            return timedelta(seconds=sum(float(n) * _UNIT_SECONDS[unit] for n, unit in parts))
    except (OverflowError, ValueError):
        pass
    raise _expected("seconds, or a duration such as 90s or 1h30m", value)


def _time(value: Any) -> datetime:
    try:
        time = datetime.fromisoformat(value)
        if time.tzinfo is not None:
            return time
    except (TypeError, ValueError):
        pass
    raise _expected("a time with its offset, such as 2026-01-05T09:00:00Z", value)


def _zone(zone_info: Callable[[str], object], value: Any) -> object:
    try:
        return zone_info(value)
    except (KeyError, OSError, TypeError, ValueError):
        raise _expected("a time zone such as Europe/Paris", value) from None


_SIMPLE: dict[Any, Codec] = {
    Any: Codec(lambda value: value, {}),
    bool: Codec(_exactly(bool, "true or false"), {"type": "boolean"}),
    str: Codec(_text, {"type": "string"}),
    int: Codec(_integer, {"type": "integer"}),
    float: Codec(_number, {"type": "number"}),
    timedelta: Codec(_duration, {"type": ["number", "string"]}),
    datetime: Codec(_time, {"type": "string", "format": "date-time"}),
}


def _union(options: list[Codec], kind: Any) -> Codec:
    optional = NoneType in get_args(kind)

    def read(value: Any) -> Any:
        if value is None and optional:
            return None
        mismatches = []
        for option in options:
            try:
                return option.read(value)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0] if len(options) == 1 else Mismatch("; or ".join(map(str, mismatches)))

    null = [{"type": "null"}] if optional else []
    return Codec(read, {"anyOf": [option.schema for option in options] + null})


def _choice(choices: list[tuple[Any, Any]]) -> Codec:
    spellings = [spelling for spelling, _ in choices]

    def read(value: Any) -> Any:
        for spelling, meaning in choices:
            if value == spelling:
                return meaning
        raise _expected(f"one of {', '.join(map(write, spellings))}", value)

    return Codec(read, {"enum": spellings})


def _collection(make: Callable[[list[Any]], Any], item: Codec) -> Codec:
    def read(value: Any) -> Any:
        return make([_at(index, item, each) for index, each in enumerate(_list(value))])

    return Codec(read, {"type": "array", "items": item.schema})


def _tuple(items: list[Codec]) -> Codec:
    def read(value: Any) -> Any:
        if len(_list(value)) != len(items):
            raise _expected(f"a list of {len(items)}", value)
        return tuple(_at(index, item, value[index]) for index, item in enumerate(items))

    schemas = [item.schema for item in items]
    return Codec(
        read, {"type": "array", "prefixItems": schemas, "items": False, "minItems": len(items)}
    )


def _mapping(key_kind: Any, item: Codec) -> Codec:
    if key_kind not in (str, int):
        raise TypeError(f"the keys of a dict must be str or int, not {key_kind!r}")

    def read_key(key: str) -> Any:
        try:
            return key_kind(key)
        except ValueError:
            raise _expected("a whole number as a key", key) from None

    def read(value: Any) -> Any:
        return {read_key(key): _at(key, item, each) for key, each in _dict(value).items()}

    return Codec(read, {"type": "object", "additionalProperties": item.schema})


def _record(kind: type[Any], within: tuple[type, ...]) -> Codec:
    hints = get_type_hints(kind)
    fields = [field for field in dataclasses.fields(kind) if field.init]
    codecs = {field.name: codec_for(hints[field.name], within) for field in fields}
    unset = dataclasses.MISSING
    required = [f.name for f in fields if f.default is unset and f.default_factory is unset]
    known = f"expected one of {', '.join(codecs)}" if codecs else "there are none"

    def read(value: Any) -> Any:
        values = {}
        for name, each in _dict(value).items():
            if name not in codecs:
                raise Mismatch(f"unknown field `{name}`; {known}")
            values[name] = _at(name, codecs[name], each)
        for name in required:
            if name not in values:
                raise Mismatch(f"missing field `{name}`")
        try:
            return kind(**values)
        except ValueError as error:
            raise Mismatch(str(error)) from None

    properties = {field.name: _property(field, codecs[field.name]) for field in fields}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required:
        schema["required"] = required
    if "examples" not in codecs and hasattr(kind, "examples"):
        schema["examples"] = kind.examples
    return Codec(read, schema)


def _property(field: dataclasses.Field[Any], codec: Codec) -> dict[str, Any]:
    schema = dict(codec.schema)
    if "description" in field.metadata:
        schema["description"] = field.metadata["description"]
    # JSON has no infinity, which is a natural default for a limit.
    if field.default is not dataclasses.MISSING and "Infinity" not in write(field.default):
        schema["default"] = field.default
    return schema
