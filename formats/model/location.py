"""What a frame is called."""

from collections.abc import Mapping
from types import NoneType
from typing import Any

import attrs


@attrs.frozen(cache_hash=True)
class FrameLocation:
    """Names a routine. `str()` gives the name that viewers show, as in `class_name.method`.

    Every field counts in equality, and calls of equal locations share a frame.
    """

    class_name: str
    method: str
    signature: str = ""
    file: str | None = attrs.field(default=None, kw_only=True)
    line: int | None = attrs.field(default=None, kw_only=True)
    address: int | None = attrs.field(default=None, kw_only=True)
    bank: int | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_types(self, "location", _FIELD_TYPES)

    def __str__(self) -> str:
        """The name that viewers show."""
        return f"{self.class_name}.{self.method}" if self.class_name else self.method


_FIELD_TYPES: dict[str, Any] = {
    "class_name": str,
    "method": str,
    "signature": str,
    "file": (str, NoneType),
}
_FIELD_TYPES |= dict.fromkeys(("line", "address", "bank"), (int, NoneType))


def check_types(thing: object, noun: str, types: Mapping[str, Any]) -> None:
    """Refused at once, a wrong field cannot lose a whole run later, when the profile is saved."""
    for name, kind in types.items():
        if not isinstance(value := getattr(thing, name), kind):
            raise TypeError(f"a {noun}'s {name} cannot be {type(value).__name__}")


DEEPER = FrameLocation("", "<deeper>")
OTHER = FrameLocation("", "<other>")
UNKNOWN = FrameLocation("", "<unknown>")

IDLE = "<idle>"
"""The name of the thread, and of its one frame, that a halted guest CPU's time goes to."""
