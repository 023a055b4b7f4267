"""Digests of users' functions, so that a sweep never takes one function's points for another's."""

import dis
import hashlib
import os
import pickle
import secrets
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

_TUTEE = os.path.dirname(__file__) + os.sep  # which an editable installation leaves elsewhere
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), _TUTEE)
_THIS_PROCESS = secrets.token_hex(8)


def name_of(function: object) -> str:
    """Return what a function is called."""
    return getattr(function, "__qualname__", type(function).__name__)


def signed_name(function: object) -> str:
    """Return a function's name with its `code_digest`, as "name#digest"."""
    return f"{name_of(function)}#{code_digest(function)}"


def code_digest(function: object) -> str:
    """Return a digest of a function's code, and of the values and functions that it refers to.

    Installed libraries count by name. What cannot be read counts as new in every process.
    """
    digest = hashlib.sha256()
    for piece in _pieces(function, {}, frozenset()):
        digest.update(hashlib.sha256(piece.encode() if isinstance(piece, str) else piece).digest())
    return digest.hexdigest()[:16]


def own_methods(kind: type) -> list[object]:
    """Return the functions that a user wrote for a class and its bases, properties included."""

    def function_of(member: object) -> object:
        if isinstance(member, property):
            return member.fget
        if isinstance(member, cached_property):
            return member.func
        return member if _is_users(member) else getattr(member, "__wrapped__", None)

    members = (member for base in kind.__mro__ for member in vars(base).values())
    return [function for function in map(function_of, members) if _is_users(function)]


def _pieces(value: object, seen: dict[int, object], names: frozenset[str]) -> Iterator[str | bytes]:
    """Walk through a value. `names` are those that the function which refers to it uses."""
    if value is None or isinstance(value, bool | int | float | complex | str | bytes):
        yield repr(value)
        return
    if id(value) in seen and not isinstance(value, ModuleType | tuple):
        yield f"the same as {list(seen).index(id(value))}"
        return
    seen[id(value)] = value  # which also keeps its id from being used again
    yield type(value).__name__
    if isinstance(value, FunctionType):
        names = frozenset(_names(value.__code__))
    if (contents := _contents(value, names)) is not None:
        yield str(len(contents))
        for part in contents:
            yield from _pieces(part, seen, names)
        return
    try:
        yield pickle.dumps(value)
    except Exception:  # any object may refuse in its own way
        yield f"{_THIS_PROCESS} {id(value)}"


def _contents(value: object, names: frozenset[str]) -> list[object] | None:
    """Return what a value consists of, or None if it is plain data."""
    if isinstance(value, FunctionType):
        code, scope = value.__code__, value.__globals__
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        if code.co_filename.startswith(_INSTALLED):
            return [value.__module__, value.__qualname__, *cells]
        used = [scope[name] for name in sorted(names) if name in scope]
        imported = [module for module in _imported(code, scope) if not _is_installed(module)]
        return [code, value.__defaults__, value.__kwdefaults__, *cells, *used, *imported]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, ModuleType):
        return [value.__name__] if _is_installed(value) else _named_in(value, names)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "__wrapped__"):  # a compiled or cached function
        return [value.__wrapped__]
    kind = value if isinstance(value, type) else type(value)
    if not (methods := own_methods(kind)):
        return None
    shared = {key: x for key, x in vars(kind).items() if not key.startswith("_")}
    return [*methods, shared, None if value is kind else value.__getstate__()]


def _is_installed(module: ModuleType) -> bool:
    """A folder without __init__.py has only a path, and a built-in module has no place at all."""
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return place is None or place.startswith(_INSTALLED)


def _named_in(module: ModuleType, names: frozenset[str]) -> list[object]:
    """Return what the names mean in a user's module, and in those that they lead to from there."""
    modules, found = [module], []
    for each in modules:  # the list grows on the way
        for name in sorted(names & vars(each).keys()):
            value = vars(each)[name]
            if not isinstance(value, ModuleType):
                found.append(value)
            elif value not in modules and not _is_installed(value):
                modules.append(value)
    return found


def _is_users(value: object) -> bool:
    return isinstance(value, FunctionType) and not value.__code__.co_filename.startswith(_INSTALLED)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _imported(code: CodeType, scope: dict[str, object]) -> Iterator[ModuleType]:
    """Import what a function's body does, so that the digest is the same before any call."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # the function meets it too, if it comes that far
                yield __import__(step.argval, scope, None, wanted.argval, level.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imported(constant, scope)


def _is_filled(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
