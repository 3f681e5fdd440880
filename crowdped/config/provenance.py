"""Who set each value of a config, and whether anything read it."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from detectron2.config import CfgNode


class Origin(IntEnum):
    INHERITED = 0  # a default, or from a config of ours or of Detectron2's model zoo
    SAVED = 1  # from the config that a run saved
    FILE = 2  # from the user's own file
    FINAL = 3  # from the command line, or assigned in Python

    @property
    def is_own(self) -> bool:
        return self >= Origin.FILE


@dataclass
class Ledger:
    """By dotted key."""

    before: dict[str, Any]  # the values without the user's own
    origins: dict[str, Origin] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)  # shared with every clone

    def origin(self, key: str) -> Origin:
        return self.origins.get(key, Origin.INHERITED)


def flatten(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key and its value. This does not count as reading them."""
    for key, value in dict.items(tree):
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def unflatten(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return tree


class TrackedNode(CfgNode):
    """A ``CfgNode`` that notes each read and each assignment in its ledger."""

    ledger: Any = None  # until :meth:`copy_of` gives it one
    prefix = ""

    @classmethod
    def copy_of(cls, cfg: CfgNode, ledger: Ledger, prefix: str = "") -> "TrackedNode":
        node = cls()
        for key, value in dict.items(cfg):
            node[key] = cls.copy_of(value, ledger, f"{prefix}{key}.") if isinstance(value, CfgNode) else deepcopy(value)
        node.__dict__.update(cfg.__dict__, ledger=ledger, prefix=prefix)
        return node

    def __deepcopy__(self, _: object) -> "TrackedNode":
        if self.ledger is None:
            return self.copy_of(self, Ledger({}))
        if self.prefix:  # a section is copied in order to read it later
            self.ledger.read.update(key for key, _ in flatten(self, self.prefix))
        ledger = Ledger(dict(self.ledger.before), dict(self.ledger.origins), self.ledger.read)
        return self.copy_of(self, ledger, self.prefix)

    def __getitem__(self, key: str) -> Any:
        if self.ledger:
            self.ledger.read.add(self.prefix + key)
        return super().__getitem__(key)

    def __setitem__(self, key: str, value: Any) -> None:
        if self.ledger:
            self.ledger.origins[self.prefix + key] = Origin.FINAL
        super().__setitem__(key, value)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # with this defined, ``**node`` and ``dict(node)`` go through __getitem__

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> Any:
        return {key: self[key] for key in self}.items()
