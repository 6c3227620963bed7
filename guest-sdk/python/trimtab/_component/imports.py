"""Imports all that the author's files could import later, and refuses what cannot work."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from .project import BuildError, Project

RAY_HINT = "to build a Ray Serve policy, name its function or class: --ray FUNCTION"

_NEED_THE_OUTSIDE = (
    "aiohttp",
    "asyncio",
    "http.client",
    "httpx",
    "multiprocessing",
    "requests",
    "socket",
    "ssl",
    "subprocess",
    "urllib.request",
    "urllib3",
)
_NO_OUTSIDE = (
    "a policy has no network, processes or background tasks; "
    "give it what it needs as a metric or a setting"
)
_PURE_ONLY = (
    "a policy can import the standard library, its own files, and pure-Python packages "
    "that are installed; not packages with compiled code, such as numpy"
)
_ONLY_RAY_TYPES = (
    "a policy runs outside Ray, and has only the types of its autoscaling API, such as "
    "AutoscalingContext and DeploymentID; keep deployments and calls to Ray in another file"
)
_NEVER_TRUE = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
_CATCH_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}


def _within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def _catches_import_errors(node: ast.Try) -> bool:
    caught = [each for handler in node.handlers if handler.type for each in ast.walk(handler.type)]
    return any(isinstance(each, ast.Name) and each.id in _CATCH_IMPORT_ERRORS for each in caught)


def _reachable(node: ast.AST, optional: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """Each node that could run, and whether the author is ready for an import there to fail."""
    yield node, optional
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE:
        children = list(node.orelse)
    guarded = node.body if isinstance(node, ast.Try) and _catches_import_errors(node) else []
    for child in children:
        yield from _reachable(child, optional or child in guarded)


class Importer:
    """While it is on `sys.meta_path`, it checks each of the author's files just before it runs.

    The author's own modules run in the order that Python gives them, which matters when they
    import each other; those that only a function imports run last.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._postponed: list[tuple[ast.Import | ast.ImportFrom, bool, str, str | None]] = []
        self._checked: set[str] = set()

    def load(self, name: str) -> ModuleType:
        sys.meta_path.insert(0, self)
        try:
            module = importlib.import_module(name)
            while self._postponed:
                _import(*self._postponed.pop(0))
            return module
        finally:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader) and name not in self._checked:
            file = self._project.own(spec.origin)
            if file:
                self._checked.add(name)
                source = spec.loader.get_data(spec.loader.path)
                self._check(ast.parse(source, spec.loader.path), file, spec.parent)
        return None

    def _check(self, tree: ast.Module, file: str, package: str | None) -> None:
        nodes = list(_reachable(tree))
        from_ray: dict[str, object] = {}
        for node, optional in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                if self._names_own_module(node):
                    self._postponed.append((node, optional, file, package))
                else:
                    from_ray |= _import(node, optional, file, package)
        for node, _ in nodes:
            if isinstance(node, ast.Attribute):
                _look_up_in_ray(node, from_ray, file)

    def _names_own_module(self, node: ast.Import | ast.ImportFrom) -> bool:
        if isinstance(node, ast.ImportFrom):
            if node.level:
                return True
            names = [node.module or ""]
        else:
            names = [alias.name for alias in node.names]
        root = [self._project.root]
        return any(PathFinder.find_spec(name.partition(".")[0], root) for name in names)


def _import(
    node: ast.Import | ast.ImportFrom, optional: bool, file: str, package: str | None
) -> dict[str, object]:
    """Run an import statement, and return the names that it would bind to parts of Ray."""
    from_ray: dict[str, object] = {}
    for alias in node.names:
        module, members = alias.name, []
        if isinstance(node, ast.ImportFrom):
            module, members = "." * node.level + (node.module or ""), [alias.name]
        name = ".".join([importlib.util.resolve_name(module, package), *members])
        refusal = f"{file}:{node.lineno}: cannot import {name}"
        if not optional and any(_within(name, each) for each in _NEED_THE_OUTSIDE):
            raise BuildError(f"{refusal}: {_NO_OUTSIDE}")
        if _within(name, "ray") and "ray" not in sys.modules:
            raise BuildError(f"{refusal}: {RAY_HINT}")
        try:
            bound = __import__(importlib.util.resolve_name(module, package), fromlist=members)
            if members and members != ["*"]:
                bound = getattr(bound, alias.name)
        except (BuildError, SyntaxError):
            raise
        except Exception as error:
            if optional:
                continue
            # Some packages explain themselves at great length.
            cause = str(error).strip().partition("\n")[0]
            why = _ONLY_RAY_TYPES if _within(name, "ray") else f"{cause}; {_PURE_ONLY}"
            raise BuildError(f"{refusal}: {why}") from None
        if _within(name, "ray"):
            whole = sys.modules[name] if alias.asname and not members else bound
            from_ray[alias.asname or alias.name.partition(".")[0]] = whole
    return from_ray


def _look_up_in_ray(node: ast.expr, from_ray: dict[str, object], file: str) -> object:
    """Refuse the likes of `ray.get`, which would otherwise fail only when the line is reached."""
    if isinstance(node, ast.Name):
        return from_ray.get(node.id)
    if not isinstance(node, ast.Attribute):
        return None
    owner = _look_up_in_ray(node.value, from_ray, file)
    if not isinstance(owner, ModuleType):
        return None
    if not hasattr(owner, node.attr):
        name = f"{owner.__name__}.{node.attr}"
        raise BuildError(f"{file}:{node.lineno}: cannot use {name}: {_ONLY_RAY_TYPES}")
    return getattr(owner, node.attr)
