"""Loops over whole columns of a tree, in C. A node's parent is an earlier node, or -1."""

from array import array
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")

def subtree_sums(parents: array[int], values: array[int], /) -> array[int]: ...
def preorder(parents: array[int], /) -> tuple[array[int], array[int]]:
    """Returns the node at each row, and its depth. A root's is 0."""

def count_of(column: array[int], value: int, /) -> int: ...
def gathered(values: array[int], order: array[int], /) -> array[int]: ...
def scatter(column: array[int], rows: array[int], values: array[int], /) -> None:
    """Stores each of `values` at its row of `column`."""

def mapped_once(function: Callable[[_Item], int], items: Sequence[_Item], /) -> list[int]:
    """Returns `function` of each item. It is called once an object, in the order of first sight."""
