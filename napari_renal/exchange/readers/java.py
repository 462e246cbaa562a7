"""Java's serialization format, read as plain data: no class is loaded and no code runs.

The Python readers of this format stop at the Externalizable classes that QuPath's objects are.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_renal.exchange.readers import limits

_MAGIC = b"\xac\xed\x00\x05"
_NULL, _REFERENCE, _CLASS_DESCRIPTION, _OBJECT, _STRING, _ARRAY, _CLASS, _BLOCK = range(0x70, 0x78)
_END, _LONG_BLOCK, _LONG_STRING, _ENUM = 0x78, 0x7A, 0x7C, 0x7E
_FIRST_HANDLE = 0x7E0000
_WRITES_EXTRAS, _EXTERNALIZABLE = 0x01, 0x04
_PRIMITIVES = dict(zip("BCDFIJSZ", (struct.Struct(f">{code}") for code in "bHdfiqh?"), strict=True))
# A level of QuPath's hierarchy takes one level here, and an object's own parts a few more.
_MAX_DEPTH = 2 * limits.MAX_NESTING


@dataclass(slots=True, eq=False)
class Instance:
    kind: str  # the class name without its package
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    written: list[Any] = field(default_factory=list, repr=False)  # by the class's own method


@dataclass(slots=True, eq=False)
class _Description:
    name: str
    flags: int = 0
    fields: list[tuple[str, str]] = field(default_factory=list)  # type code and name
    lineage: list[_Description] = field(default_factory=list)  # base class first, itself last


def read_stream(data: bytes) -> list[Any]:
    """The stream's values: None, str, bytes, arrays, lists and `Instance`s."""
    stream = _Stream(data)
    if stream.take(4) != _MAGIC:
        raise ValueError("it is not a QuPath data file")
    values = []
    while stream.position < len(data):
        values.append(stream.value(0))
    return values


class _Stream:
    def __init__(self, data: bytes) -> None:
        self.position = 0
        self._data = data
        self._handles: list[Any] = []
        self._values = 0

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if count < 0 or self.position > len(self._data):
            raise ValueError("it is truncated or damaged")
        return self._data[start : self.position]

    def value(self, depth: int) -> Any:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > limits.MAX_QPDATA_VALUES:
            limits.check(depth / 2, limits.MAX_NESTING, "levels of nesting")
            limits.check(self._values, limits.MAX_QPDATA_VALUES, "values")
        tag = self.take(1)[0]
        if tag == _NULL:
            return None
        if tag == _REFERENCE:
            handle = self._number("I") - _FIRST_HANDLE
            if 0 <= handle < len(self._handles):
                return self._handles[handle]
        elif tag == _OBJECT:
            return self._instance(depth + 1)
        elif tag in (_STRING, _LONG_STRING):
            return self._remember(self._text("C" if tag == _STRING else "J"))
        elif tag in (_BLOCK, _LONG_BLOCK):
            return self.take(self.take(1)[0] if tag == _BLOCK else self._number("I"))
        elif tag == _ARRAY:
            return self._array(depth + 1)
        elif tag == _CLASS_DESCRIPTION:
            return self._new_description(depth + 1)
        elif tag in (_ENUM, _CLASS):
            constant = self._remember(Instance(self._description(depth + 1).name))
            constant.written = [self.value(depth + 1)] if tag == _ENUM else []
            return constant
        raise ValueError("it is damaged")

    def _remember(self, value: Any) -> Any:
        self._handles.append(value)
        return value

    def _number(self, code: str) -> Any:
        layout = _PRIMITIVES[code]
        return layout.unpack(self.take(layout.size))[0]

    def _text(self, length_code: str = "C") -> str:
        # Java writes NUL as two bytes, and characters past 16 bits as two surrogates.
        text = self.take(self._number(length_code)).replace(b"\xc0\x80", b"\0")
        return (
            text.decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16")
        )

    def _extras(self, depth: int) -> list[Any]:
        values = []
        while self.take(1)[0] != _END:
            self.position -= 1
            values.append(self.value(depth))
        return values

    def _description(self, depth: int) -> _Description:
        description = self.value(depth)
        if not isinstance(description, _Description) or not description.lineage:
            raise ValueError("it is damaged")
        return description

    def _new_description(self, depth: int) -> _Description:
        description = self._remember(_Description(self._text()))
        self.take(8)  # the class's version number
        description.flags = self._number("B")
        for _ in range(self._number("C")):
            code, name = chr(self.take(1)[0]), self._text()
            if code not in _PRIMITIVES:
                self.value(depth)  # the name of the field's class
            description.fields.append((code, name))
        self._extras(depth)
        base = self.value(depth)
        description.lineage = [*getattr(base, "lineage", ()), description]
        limits.check(len(description.lineage), limits.MAX_NESTING, "levels of nesting")
        return description

    def _instance(self, depth: int) -> Instance:
        description = self._description(depth)
        instance = self._remember(Instance(description.name.rpartition(".")[2]))
        if description.flags & _EXTERNALIZABLE:
            instance.written = self._extras(depth)
            return instance
        for part in description.lineage:
            for code, name in part.fields:
                is_number = code in _PRIMITIVES
                instance.fields[name] = self._number(code) if is_number else self.value(depth)
            if part.flags & _WRITES_EXTRAS:
                instance.written += self._extras(depth)
        return instance

    def _array(self, depth: int) -> Any:
        code = self._description(depth).name[1:]
        length = self._number("I")
        if layout := _PRIMITIVES.get(code):
            return self._remember(np.frombuffer(self.take(length * layout.size), layout.format))
        members = self._remember([])
        members.extend(self.value(depth) for _ in range(length))
        return members
