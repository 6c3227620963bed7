"""Keeps between calls what Ray keeps in its controller's memory."""

import binascii
import json
import pickle
from dataclasses import dataclass, field
from typing import Any

from ._defaults import Wait

Packed = dict[str, Any] | str
"""A dict that JSON holds exactly stays readable. Any other is a pickle, in base64."""

_PICKLE_PROTOCOL = 5


@dataclass
class Memory:
    policy_state: Packed = field(default_factory=dict)
    attributes: Packed = field(default_factory=dict)
    """Those that calls have changed, on a policy that is a class."""
    wait: Wait | None = None


@dataclass
class State:
    targets: dict[str, Memory] = field(default_factory=dict)
    attributes: Packed = field(default_factory=dict)
    """As in Memory, for an application-level class."""


def _is_json(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(each) for key, each in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def pack(values: dict[str, Any]) -> Packed:
    if _is_json(values):
        return values
    return binascii.b2a_base64(pickle.dumps(values, _PICKLE_PROTOCOL), newline=False).decode()


def unpack(packed: Packed) -> dict[str, Any]:
    """A copy, so that the policy's changes can be dropped."""
    try:
        if isinstance(packed, str):
            return dict(pickle.loads(binascii.a2b_base64(packed)))
        return dict(json.loads(json.dumps(packed))) if packed else {}
    except Exception as error:
        print(f"the saved state cannot be read, so it starts afresh: {error}")
        return {}


def fingerprint(value: object) -> object:
    """Differs once the value has changed. A lock or a lambda is known by its identity."""
    try:
        return pickle.dumps(value, _PICKLE_PROTOCOL)
    except (AttributeError, TypeError, pickle.PicklingError):
        return id(value)
