"""The containers around a model's tensors, in forms that can be exported, saved and pickled."""

import collections
import dataclasses
from typing import Any, TypeAlias

from torch.utils import _pytree as pytree

# A container's type, its context and its children. None is a leaf.
Outline: TypeAlias = tuple[Any, Any, list["Outline"]] | None

_LEAF = pytree.tree_structure(0)


def outline(tree: pytree.TreeSpec) -> Outline:
    """`tree` as plain data. It pickles its classes by name, so they need not be registered."""
    if tree.is_leaf():
        return None
    return tree.type, tree.context, [outline(it) for it in tree.children()]


def restore(tree: Outline | str) -> pytree.TreeSpec:
    """Pickles of version 1 have the text that `treespec_dumps` writes."""
    if isinstance(tree, str):
        return pytree.treespec_loads(tree)
    if tree is None:
        return _LEAF
    kind, context, children = tree
    return pytree.TreeSpec(kind, context, [restore(it) for it in children])


def savable(tree: pytree.TreeSpec) -> pytree.TreeSpec:
    """`tree` with a dict for each namedtuple, which a .pt2 holds only if it is registered.

    The keys stay, since the program's guards find its inputs by them.
    """
    if tree.is_leaf():
        return tree
    children = [savable(it) for it in tree.children()]
    if tree.type is collections.namedtuple:
        return pytree.TreeSpec(dict, list(tree.context._fields), children)
    return pytree.TreeSpec(tree.type, tree.context, children)


class _Record:
    """Stands for a dataclass that PyTorch does not know. It unflattens to that class."""

    def __init__(self, instance: Any) -> None:
        self.kind = type(instance)
        self.fields = {
            it.name: open_dataclasses(getattr(instance, it.name))
            for it in dataclasses.fields(instance)
        }

    def flatten(self) -> tuple[list[Any], Any]:
        return list(self.fields.values()), (self.kind, tuple(self.fields))

    def flatten_with_keys(self) -> tuple[list[Any], Any]:
        pairs = [(pytree.GetAttrKey(name), it) for name, it in self.fields.items()]
        return pairs, self.flatten()[1]

    @staticmethod
    def unflatten(values: Any, context: Any) -> Any:
        kind, names = context
        # What `__init__` computes is in the fields already.
        instance = object.__new__(kind)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(instance, name, value)
        return instance


pytree.register_pytree_node(
    _Record,
    _Record.flatten,
    _Record.unflatten,
    flatten_with_keys_fn=_Record.flatten_with_keys,
)


def open_dataclasses(tree: Any) -> Any:
    """`tree`, such that flattening it goes on into every dataclass."""

    def is_closed(leaf: Any) -> bool:
        return dataclasses.is_dataclass(leaf) and not isinstance(leaf, type)

    leaves, structure = pytree.tree_flatten(tree)
    if not any(map(is_closed, leaves)):
        return tree
    opened = [_Record(it) if is_closed(it) else it for it in leaves]
    return pytree.tree_unflatten(opened, structure)
