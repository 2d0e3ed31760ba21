"""Adapts another package's module once it is imported. Importing it here would slow down every program."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_adapters: dict[str, Callable[[ModuleType], None]] = {}


class _AdaptingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapters[self.name](module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _adapters else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _AdaptingLoader(name, spec.loader.path)
        return spec


def when_imported(name: str, adapt: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        adapt(sys.modules[name])
        return
    if not _adapters:
        sys.meta_path.insert(0, _Finder())
    _adapters[name] = adapt
