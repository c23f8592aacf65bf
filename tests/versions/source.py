"""Read Python functions from a directory of source code, without importing it."""

import ast
import copy
import functools


class Source:
    def __init__(self, directory):
        self._directory = directory
        self._tree = functools.cache(self._parse)

    def _parse(self, module):
        base = self._directory / module.replace(".", "/")
        for path in (base.with_suffix(".py"), base / "__init__.py"):
            if path.exists():
                return ast.parse(path.read_text(encoding="utf-8"))
        raise ImportError(module)

    def classes(self, module):
        return [each for each in self._tree(module).body if isinstance(each, ast.ClassDef)]

    def bases(self, module, node):
        """The `module:Class` of each base class that is written as `Class` or `module.Class`."""
        imported = {
            name.asname or name.name: f"{each.module}.{name.name}"
            for each in self._tree(module).body
            if isinstance(each, ast.ImportFrom)
            for name in each.names
        }
        for base in node.bases:
            first, dot, rest = ast.unparse(base).partition(".")
            whole = imported.get(first, f"{module}.{first}") + dot + rest
            yield ":".join(whole.rsplit(".", 1))

    def function(self, path):
        """The function at `module:name` or `module:Class.name`, which may be inherited."""
        module, _, qualified = path.partition(":")
        owner, _, name = qualified.rpartition(".")
        owners = [each for each in self.classes(module) if each.name == owner]
        for scope in owners if owner else [self._tree(module)]:
            for node in reversed(scope.body):
                if isinstance(node, ast.FunctionDef) and node.name == name:
                    return compiled(node)
        for base in (base for each in owners for base in self.bases(module, each)):
            try:
                return self.function(f"{base}.{name}")
            except (ImportError, AttributeError):
                continue
        raise AttributeError(path)


def compiled(node):
    """The function with its parameters and body, but nothing that its definition would evaluate."""
    node, namespace = copy.deepcopy(node), {}
    node.decorator_list, node.returns, nothing = [], None, ast.Constant(None)
    node.args.defaults = [nothing for _ in node.args.defaults]
    node.args.kw_defaults = [each and nothing for each in node.args.kw_defaults]
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    exec(compile(ast.fix_missing_locations(ast.Module([node], [])), "<source>", "exec"), namespace)
    return namespace[node.name]
