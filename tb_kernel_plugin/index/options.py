"""Options that change what an index holds, and so are part of its key."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from tb_kernel_plugin.attribution.vocabulary import (
    ATTRIBUTED_PHASES,
    COMPUTE_CATEGORIES,
    KINDS,
)
from tb_kernel_plugin.errors import TraceError, check_names, compile_pattern
from tb_kernel_plugin.index import schema
from tb_kernel_plugin.index.side_inputs import SideInput, find_side_input
from tb_kernel_plugin.metrics.costs.registry import registered_formulas

INDEX_VERSION = 8
"""Raise it whenever the same trace would give other values. A new schema needs no new version."""


@dataclass(frozen=True)
class IndexOptions:
    step_pattern: str | None = None
    """Ranges that match are the steps, in place of ``ProfilerStep#N``."""
    phases: tuple[tuple[str, str], ...] = ()
    """Pairs of a regular expression for a range's name and the phase of the work inside it."""
    side_inputs: tuple[SideInput, ...] = ()
    formulas: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Users' cost formulas, by operator name."""
    categories: tuple[tuple[str, str], ...] = ()
    """Pairs of a regular expression for a kernel's name and its category or kind."""

    def fingerprint(self) -> str:
        formulas = sorted((name, _code_identity(f)) for name, f in self.formulas.items())
        patterns = (self.step_pattern, self.phases, self.categories)
        parts = (index_format(), patterns, self.side_inputs, formulas)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def index_format() -> str:
    """Return ``<INDEX_VERSION>-<digest of the schema>``. Only an entry of this format is read."""
    tables = {table.name: [(c.name, c.type) for c in table.written] for table in schema.TABLES}
    layout = repr((tables, _structure(schema.Summary)))
    return f"{INDEX_VERSION}-{hashlib.sha256(layout.encode()).hexdigest()[:16]}"


def _structure(kind: Any) -> object:
    """The names and types within a type, alike in every version of Python."""
    if is_dataclass(kind) or isinstance(kind, type(msgspec.Struct)):
        members = get_type_hints(kind).items()
        return {n: "itself" if kind in get_args(m) else _structure(m) for n, m in members}
    origin = get_origin(kind) or kind
    name = "|" if origin in (Union, UnionType) else getattr(origin, "__name__", origin)
    return name, [_structure(argument) for argument in get_args(kind)]


def index_options(
    step_pattern: str | None = None,
    phases: Mapping[str, str] | Iterable[str] | None = None,
    categories: Mapping[str, str] | Iterable[str] | None = None,
    **side_inputs: str | None,
) -> IndexOptions:
    """Checks users' values. A map is a mapping from patterns, or lists ``PATTERN=VALUE``."""
    found = [find_side_input(name, source) for name, source in side_inputs.items() if source]
    return IndexOptions(
        step_pattern=compile_pattern(step_pattern, "steps") if step_pattern else None,
        phases=_checked_map(phases, ATTRIBUTED_PHASES, "phase"),
        categories=_checked_map(categories, (*KINDS, *COMPUTE_CATEGORIES), "category"),
        side_inputs=tuple(sorted(found)),
        formulas=registered_formulas(),
    )


def _checked_map(
    given: Mapping[str, str] | Iterable[str] | None, known: Sequence[str], what: str
) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or ()
        pairs = [_split_pair(text, what) for text in texts]
    checked = tuple((compile_pattern(pattern, f"a {what}"), value) for pattern, value in pairs)
    check_names([value for _, value in checked], known, what)
    return checked


def _split_pair(text: str, what: str) -> tuple[str, str]:
    pattern, equals, value = text.rpartition("=")
    if not equals:
        raise TraceError(f"A {what} mapping is written PATTERN={what.upper()}, not {text!r}.")
    return pattern, value


def _code_identity(formula: Callable[..., Any]) -> bytes:
    import marshal

    import cloudpickle

    # An importable function pickles as its name alone, which would hide an edit to its body.
    body = marshal.dumps(getattr(formula, "__code__", None))
    return hashlib.sha256(cloudpickle.dumps(formula) + body).digest()
