"""The tree of Python calls in which bytecodes are counted."""

from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType

from pytest_pmu.files import is_our_file
from pytest_pmu.model import Profile, Stack
from pytest_pmu.profiles.frames import python_frame


class Node:
    """One function, as reached through one chain of callers."""

    __slots__ = ("bytecodes", "calls", "children", "code", "parent")

    def __init__(self, code: CodeType | None, parent: "Node | None") -> None:
        self.code = code
        self.parent = parent
        # By identity: hashing a code object is slow, and equal ones may come from different files.
        self.children: dict[int, Node] = {}
        self.bytecodes = 0
        self.calls = 0

    def child(self, code: CodeType) -> "Node":
        node = self.children.get(id(code))
        if node is None:
            # Recursion folds into the outer call, which keeps the tree small.
            node = self
            while node is not None and node.code is not code:
                node = node.parent
            node = self.children.setdefault(id(code), node or Node(code, self))
        return node


class CallTree:
    def __init__(self) -> None:
        self._root = Node(None, None)
        # By identity too: holding a frame would keep its variables alive.
        self._nodes: dict[int, Node] = {}

    def enter(self, frame: FrameType) -> Node:
        """The node of a frame that starts or resumes."""
        caller = self._nodes.get(id(frame.f_back))
        if caller is None or frame.f_back is None or caller.code is not frame.f_back.f_code:
            caller = self._root
        node = self._nodes[id(frame)] = caller.child(frame.f_code)
        return node

    def running(self, frame: FrameType) -> Node:
        """The node of a frame that may have started before the counting did."""
        node = self._nodes.get(id(frame))
        return node if node is not None and node.code is frame.f_code else self.enter(frame)

    def totals(self) -> tuple[int, int]:
        """Bytecodes and calls."""
        nodes = [node for node, _ in self._walk()]
        return sum(node.bytecodes for node in nodes), sum(node.calls for node in nodes)

    def profile(self, event: str, root: Path) -> Profile:
        costs: dict[Stack, int] = {}
        for node, codes in self._walk():
            if cost := node.bytecodes if event == "bytecodes" else node.calls:
                stack = tuple(
                    python_frame(c.co_qualname, c.co_filename, c.co_firstlineno, root) for c in codes
                )
                costs[stack] = costs.get(stack, 0) + cost
        return Profile(event, costs)

    def _walk(self) -> Iterator[tuple[Node, tuple[CodeType, ...]]]:
        """Every node but this package's own, with its callers."""
        pending: list[tuple[Node, tuple[CodeType, ...]]] = [(self._root, ())]
        while pending:
            node, codes = pending.pop()
            if node.code is not None and not is_our_file(node.code.co_filename):
                codes = (*codes, node.code)
                yield node, codes
            pending.extend((child, codes) for child in list(node.children.values()) if child.parent is node)
