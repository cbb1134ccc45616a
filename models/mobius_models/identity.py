"""Digests of a function that are the same in every process, and wherever in a file it stands."""

import dis
from functools import partial
from hashlib import sha256
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

import numpy as np

MUTATORS = {"append", "extend", "add", "update", "setdefault", "pop", "clear", "insert", "remove"}
DEPTH = 6


def short(value: Any) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:16]


def code_digest(code: CodeType) -> str:
    constants = [
        code_digest(value) if isinstance(value, CodeType) else value
        for value in code.co_consts
        if not isinstance(value, frozenset)  # its order varies
    ]
    return sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:16]


def closure_digest(function: Any) -> str:
    """Of the values that a function was made with: its closure, its defaults and a partial's arguments."""
    return short(_described(function, DEPTH, containers=True))


def _described(value: Any, depth: int, containers: bool) -> Any:
    """Plain values that stand for this one. Objects stand as None, since they may hold any state."""

    def each(values: Any, containers: bool = containers) -> list[Any]:
        return [_described(item, depth - 1, containers) for item in values] if depth else []

    match value:
        case str() | bytes() | Number() | None:
            return value
        case partial():
            return each([value.func, value.args, tuple(sorted(value.keywords.items()))])
        case FunctionType():
            return code_digest(value.__code__), each(_constants(value), not _mutates(value.__code__))
        case tuple():
            return each(value)
        case frozenset() | set() if containers or isinstance(value, frozenset):
            return sorted(map(ascii, each(value)))
        # A flag in a list or a dict is a switch that is set from outside.
        case list() if containers:
            return each(item for item in value if not isinstance(item, bool))
        case dict() if containers:
            return sorted(map(ascii, each(item for item in value.items() if not isinstance(item[1], bool))))
        case np.ndarray() if containers and value.dtype != object:
            return sha256(value.tobytes()).hexdigest()
    return None


def _constants(function: FunctionType) -> list[Any]:
    code = function.__code__
    assigned = {step.argval for step in _steps(code) if step.opname == "STORE_DEREF"}
    values = [function.__defaults__, tuple(sorted((function.__kwdefaults__ or {}).items()))]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in assigned and cell != type(cell)():  # an empty cell has no contents
            values.append(cell.cell_contents)
    return values


def _mutates(code: CodeType) -> bool:
    """Whether the code may change a container, which is then a log or a cache and not a setting."""
    return any(
        step.opname in ("STORE_SUBSCR", "STORE_SLICE")
        or (step.opname == "LOAD_ATTR" and step.argval in MUTATORS)
        for step in _steps(code)
    )


def _steps(code: CodeType) -> list[dis.Instruction]:
    inner = (step for value in code.co_consts if isinstance(value, CodeType) for step in _steps(value))
    return [*dis.get_instructions(code), *inner]
