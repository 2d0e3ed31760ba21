"""Replays a trace, and works out what a kill or a power cut leaves at any point of it.

A cut is a function of the changes that a file or directory has not synced, of whether that is in the destination, and
of a random generator. It gives the changes that survive. Each block of a file survives as it was at some moment.
"""

import functools
from dataclasses import replace
from pathlib import Path

from disk import Kind, Outcome

PAGE, SECTOR = 4096, 512


def _pieces(change, size):
    """Each with its block. A file's size counts as a block, and so does each name."""
    if change.kind != Kind.write:
        yield change.path, change
        return
    end = change.offset + len(change.data)
    for start in range(change.offset // size * size, end, size):
        first = max(start, change.offset)
        yield (
            start,
            replace(change, offset=first, data=change.data[first - change.offset : start + size - change.offset]),
        )


def _as_of(changes, size, moment_of):
    pieces = ((index, *piece) for index, change in enumerate(changes) for piece in _pieces(change, size))
    return [piece for index, block, piece in pieces if index < moment_of(block)]


def _scattered(size, changes, _, dice):
    moment_of = functools.cache(lambda _: dice.choice([0, len(changes), dice.randint(0, len(changes))]))
    return _as_of(changes, size, moment_of)


def _striped(changes, _, dice):
    """Every other sector, so that no write of several is left whole by chance."""
    parity = dice.randrange(2)
    return _as_of(
        changes, SECTOR, lambda block: len(changes) * (isinstance(block, Path) or block // SECTOR % 2 == parity)
    )


def _singled_out(is_kept, changes, _, dice):
    index = dice.randrange(len(changes))
    blocks = {block for block, _ in _pieces(changes[index], PAGE)}
    return _as_of(changes, PAGE, lambda block: index + is_kept if block in blocks else 0 if is_kept else len(changes))


PLAIN_CUTS = {
    "power": lambda changes, in_destination, dice: [],
    "power-tiers": lambda changes, in_destination, dice: changes if in_destination else [],
    "power-destination": lambda changes, in_destination, dice: [] if in_destination else changes,
}
RANDOM_CUTS = {
    "power-pages": functools.partial(_scattered, PAGE),
    "power-sectors": functools.partial(_scattered, SECTOR),
    "power-stripes": _striped,
    "power-one-lost": functools.partial(_singled_out, False),
    "power-one-kept": functools.partial(_singled_out, True),
}
CUTS = PLAIN_CUTS | RANDOM_CUTS


class _Node:
    """A file, whose content is bytes, or a directory, whose content has a node for each name."""

    def __init__(self, content):
        self.synced, self.unsynced = content, []
        self._cached, self._uncached = content, []
        self.past = [content]  # as each sync left it

    def changed(self, content, changes):
        if not changes:
            return content
        if isinstance(content, dict):
            for change in changes:
                content = content | change.data
            return {name: node for name, node in content.items() if node is not None}
        content = bytearray(content)
        for change in changes:
            if change.kind == Kind.truncate:
                del content[change.offset :]
            content.extend(bytes(max(0, change.offset - len(content))))
            content[change.offset : change.offset + len(change.data)] = change.data
        return bytes(content)

    def change(self, change):
        self.unsynced.append(change)
        self._uncached.append(change)

    def cached(self):
        self._cached, self._uncached = self.changed(self._cached, self._uncached), []
        return self._cached

    def sync(self):
        self.synced, self.unsynced = self.changed(self.synced, self.unsynced), []
        self.past.append(self.synced)

    def fail_sync(self):
        """As Linux does: the pages count as clean, and can still be read, but never reach the disk."""
        self.unsynced = [
            replace(change, offset=change.offset + len(change.data), data=b"") if change.kind == Kind.write else change
            for change in self.unsynced
        ]


class PageCache:
    def __init__(self, root, destination, contents, operations=()):
        """`contents` count as synced."""
        self._root, self._destination = root, destination
        self._nodes = {root: _Node({})}
        self.position = 0
        for path, content in sorted(contents.items()):
            self._nodes[path] = self._nodes[path.parent].synced[path.name] = _Node({} if content is None else content)
        for operation in operations:
            self.apply(operation)

    def apply(self, operation):
        kind, path, nodes = operation.kind, operation.path, self._nodes
        self.position += kind != Kind.other
        if kind in (Kind.other, Kind.answer) or path.name.endswith(" (deleted)"):
            return
        if operation.outcome != Outcome.done:
            if kind == Kind.sync:
                nodes[path].fail_sync()
        elif kind == Kind.sync:
            nodes[path].sync()
        elif kind in (Kind.write, Kind.truncate):
            nodes[path].change(operation)
        else:
            names = {path.name: None}
            if kind == Kind.rename:
                target = Path(operation.data.decode())
                assert target.parent == path.parent
                nodes[target] = names[target.name] = nodes.pop(path)
            elif kind != Kind.unlink:
                nodes[path] = names[path.name] = _Node(b"" if kind == Kind.create else {})
            nodes[path.parent].change(replace(operation, data=names))

    def past_of(self, path):
        return self._nodes[path].past if path in self._nodes else []

    def contents(self, cut=None, dice=None):
        """By path; None for a directory. With no cut, what a kill leaves."""

        def walk(path, node):
            if cut is None:
                content = node.cached()
            else:
                in_destination = self._destination in (path, path.parent)
                content = node.changed(node.synced, node.unsynced and cut(node.unsynced, in_destination, dice))
            if isinstance(content, bytes):
                return {path: content}
            left = {} if path == self._root else {path: None}
            for name, entry in content.items():
                left |= walk(path / name, entry)
            return left

        return walk(self._root, self._nodes[self._root])
