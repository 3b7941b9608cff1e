"""Paths as a tree whose nodes add up what lies below them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from tb_kernel_plugin.attribution.vocabulary import PATH_SEPARATOR, split_path
from tb_kernel_plugin.columnar.columns import Column
from tb_kernel_plugin.errors import TraceError, check_names
from tb_kernel_plugin.index.schema import PART_SEPARATOR

_MAX_NAMES = 200_000
_MAX_NAMES_IN_ROWS = 20_000_000
"""Each row holds its whole path, so deep paths that share no start cost their length squared."""


class TooManyNames(TraceError):
    """A tree would take too long to build, and too much memory."""


class Grouping(NamedTuple):
    column: str
    unnamed: str
    """What to call the work that has no path."""
    separator: str = PART_SEPARATOR


GROUPINGS = {
    "owner": Grouping("owner_parts", "(no range)"),
    "annotation": Grouping("annotation_parts", "(no range)"),
    "module": Grouping("module", "(no module)", PATH_SEPARATOR),
    "call_stack": Grouping("call_stack", "(no range or operator)"),
    "op": Grouping("op", "(no operator)"),
    "source": Grouping("source", "(no source line)"),
    "category": Grouping("category", "(no category)"),
    "short_name": Grouping("short_name", "(no name)"),
    "name": Grouping("name", "(no name)"),
}
FIRST_COLUMNS = (
    Column("name", "text", "the last name of the path"),
    Column("path", "text", "empty for the work that has none"),
    Column("depth", "int", "0 for the outermost"),
    Column("type", "text", "`range`, or `kernel` for a leaf"),
)
LAST_COLUMNS = (
    Column("children", "int", "number of rows directly below"),
    Column("parts", "list", "the names of the path; for a leaf, of its range"),
)


class Sum(Protocol):
    def update(self, other: Any, /) -> None:
        """Adds ``other`` to itself, as a Counter does."""


S = TypeVar("S", bound=Sum)


@dataclass
class Node(Generic[S]):
    name: str
    parts: tuple[str, ...]
    depth: int
    is_kernel: bool
    inclusive: S
    own: S
    """What lies in no inner range."""
    children: dict[tuple[str, bool, int], "Node[S]"] = field(default_factory=dict)

    def place(self) -> dict[str, Any]:
        """The values of FIRST_COLUMNS and LAST_COLUMNS."""
        return {
            "name": self.name,
            "path": PATH_SEPARATOR.join(self.parts),
            "depth": self.depth,
            "type": "kernel" if self.is_kernel else "range",
            "children": len(self.children),
            "parts": list(self.parts),
        }

    def below(self, order: Callable[["Node[S]"], Any]) -> Iterator["Node[S]"]:
        """Depth first, with siblings in ``order``. Not recursive: paths can be deep."""
        stack = sorted(self.children.values(), key=order, reverse=True)
        while stack:
            yield (node := stack.pop())
            stack += sorted(node.children.values(), key=order, reverse=True)


def grouping_for(by: str) -> Grouping:
    check_names([by], list(GROUPINGS), "column for a tree")
    return GROUPINGS[by]


def build_tree(
    grouping: Grouping, rows: Iterable[tuple[str, str | None, S]], zero: Callable[[], S]
) -> Node[S]:
    """The root of rows that each have a path, a kernel for a leaf below it or None, and a sum."""
    rows = list(rows)
    paths = {path for path, _, _ in rows}
    _check_size(sum(path.count(grouping.separator) + 1 for path in paths), _MAX_NAMES)
    root, names_in_rows = Node("total", (), -1, False, zero(), zero()), 0
    inner_ranges: list[tuple[Node[S], Node[S]]] = []
    for path, kernel, amount in rows:
        parts = split_path(path, grouping.separator)
        keys = [(name, False, length) for length, name in enumerate(parts, 1)]
        keys = keys or [(grouping.unnamed, False, 0)]
        if kernel is not None:
            keys.append((kernel, True, len(parts)))
        node = root
        for key in keys:
            name, is_kernel, length = key
            if key not in node.children:
                names_in_rows += length
                _check_size(names_in_rows, _MAX_NAMES_IN_ROWS)
                child = Node(name, parts[:length], node.depth + 1, is_kernel, zero(), zero())
                node.children[key] = child
                if not is_kernel:
                    inner_ranges.append((node, child))
            node = node.children[key]
            if length == len(parts):
                node.own.update(amount)
            if is_kernel:
                node.inclusive.update(amount)
    # From the inside out, so that a row is added once and not at each level above it.
    for outer, inner in reversed(inner_ranges):
        inner.inclusive.update(inner.own)
        outer.inclusive.update(inner.inclusive)
    return root


def _check_size(names: int, limit: int) -> None:
    if names > limit:
        raise TooManyNames(
            f"The selection's paths hold more than {limit:,} names, too many for a tree. "
            "Fold numbered ranges, or narrow the selection."
        )
