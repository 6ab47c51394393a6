"""Writes TOML, which the standard library only reads."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any


def key_of(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else value_of(name)


def value_of(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(pairs(value)) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(value_of, value)) + "]"
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def pairs(table: Mapping[str, Any]) -> list[str]:
    return [f"{key_of(key)} = {value_of(value)}" for key, value in table.items() if value not in (None, {})]


def document(spec: Mapping[str, Any]) -> str:
    """A mapping becomes a table, and a list of mappings an array of tables."""
    plain, sections = {}, []
    for key, value in spec.items():
        if isinstance(value, Mapping):
            sections += [[f"[{key}]", *pairs(value)]] if value else []
        elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
            sections += [[f"[[{key}]]", *pairs(item)] for item in value]
        else:
            plain[key] = value
    return "\n\n".join("\n".join(lines) for lines in [pairs(plain), *sections] if lines) + "\n"
