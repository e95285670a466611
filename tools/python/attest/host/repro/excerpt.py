"""The source of an engine's function and of what it uses, with attest taken out."""

from __future__ import annotations

import ast
import functools
import inspect
import symtable
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from attest.host import steps, triton_hooks
from attest.replies import Declined, Unsupported
from attest.rocm import environment
from attest.serves import serves

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# The helpers in these may be quoted like the user's own.
_QUOTABLE = ("attest.adapters.", "attest.host.masks")


class Excerpt:
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises Unsupported if the function cannot do without attest."""
        self.statements: list[tuple[ast.stmt, str]] = []
        self.meanings: dict[str, object] = {}  # of the global names that the statements use
        self.dropped_parameters: set[str] = set()
        self.postpones_annotations = False
        self._sources: dict[ModuleType, _Source] = {}
        module, name, self.callee = _place_of(function)
        self.folder = Path(module.__file__ or "").parent
        source = self._source_of(module)
        for statement in source.body:
            if isinstance(statement, ast.FunctionDef) and statement.name == name:
                self._drop_unused_problem(statement)
        self._quote(source, {name})

    def attributes(self) -> set[str]:
        nodes = (node for statement, _ in self.statements for node in ast.walk(statement))
        return {node.attr for node in nodes if isinstance(node, ast.Attribute)}

    def neighbours(self) -> list[str]:
        """The modules that it imports from the folder of the function's file."""
        nodes = [node for statement, _ in self.statements for node in ast.walk(statement)]
        names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
        tops = {name.partition(".")[0] for name in names}
        files = {top: getattr(sys.modules.get(top), "__file__", None) for top in tops}
        return sorted(top for top, file in files.items() if file and self.folder in Path(file).parents[:2])

    def text(self) -> str:
        """With `import torch`, which comes after whatever the user's file does before its own imports."""
        texts = [(statement, text) for statement, text in self.statements if text != "import torch"]
        order = [text for _, text in self.statements]
        first_definition = next(
            (at for at, (each, _) in enumerate(texts) if isinstance(each, _DEFINITIONS)), len(texts)
        )
        place = order.index("import torch") if "import torch" in order else first_definition
        texts.insert(place, (ast.Import([]), "import torch"))
        result, last = "", None
        for statement, text in texts:
            is_apart = isinstance(statement, _DEFINITIONS) or isinstance(last, _DEFINITIONS)
            breaks = 3 if is_apart else 1 if isinstance(statement, _IMPORTS) == isinstance(last, _IMPORTS) else 2
            result, last = result + "\n" * breaks + text, statement
        return "from __future__ import annotations\n\n" * self.postpones_annotations + result.lstrip("\n")

    def _drop_unused_problem(self, function: ast.FunctionDef) -> None:
        arguments = function.args
        is_used = any(isinstance(node, ast.Name) and node.id == "problem" for node in ast.walk(function))
        required = arguments.args[: len(arguments.args) - len(arguments.defaults)]
        if not is_used and not function.decorator_list and any(each.arg == "problem" for each in required):
            arguments.args = [each for each in arguments.args if each.arg != "problem"]
            self.dropped_parameters.add("problem")

    def _source_of(self, module: ModuleType) -> _Source:
        if module not in self._sources:
            self._sources[module] = _Source(module)
        return self._sources[module]

    def _quote(self, source: _Source, names: set[str]) -> None:
        statements, needed = source.select(names)
        for name in sorted(needed & (vars(source.module).keys() | source.borrowed.keys()) - {"__file__", "__name__"}):
            module, own_name = source.borrowed.get(name, (source.module, name))
            meaning = getattr(module, own_name)
            is_new = name not in self.meanings
            if self.meanings.setdefault(name, meaning) is not meaning:
                raise Unsupported(f"the function's helpers come from several files, where {name} has two meanings")
            if module is source.module or not is_new:
                continue
            if meaning is Declined or meaning is Unsupported:
                self._add(ast.parse(f"class {name}(Exception): pass").body[0])
            elif module.__name__.startswith(_QUOTABLE) and name == own_name:
                self._quote(self._source_of(module), {name})
            else:
                raise Unsupported(f"the function needs attest's {own_name}")
        nodes = (node for statement in statements for node in ast.walk(statement))
        if "annotations" in vars(source.module) and any(getattr(node, "annotation", None) for node in nodes):
            self.postpones_annotations = True
        for statement in statements:
            if any(_is_attest(node) for node in ast.walk(statement)):
                raise Unsupported(f"the function imports attest in the statement at line {statement.lineno}")
            self._add(statement, source.original_text(statement))

    def _add(self, statement: ast.stmt, text: str = "") -> None:
        text = text or ast.unparse(statement)
        if all(text != each for _, each in self.statements):
            self.statements.append((statement, text))


def _place_of(function: Callable[..., Any]) -> tuple[ModuleType, str, str]:
    """A module, the global name that leads to the function, and an expression for it."""
    while isinstance(function, functools.partial) and not function.args and not function.keywords:
        function = function.func
    modules = [sys.modules.get(name) for name in ("attest_engine", getattr(function, "func", function).__module__)]
    for module in filter(None, modules):
        for name, value in vars(module).items():
            if value is function:
                return module, name, name
        for name, value in vars(module).items():
            if isinstance(value, list | tuple) and any(each is function for each in value):
                return module, name, f"{name}[{value.index(function)}]"
    raise Unsupported("the function has no global name in its file")


class _Source:
    """One file, as statements that each import one name or none."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.borrowed: dict[str, tuple[ModuleType, str]] = {}  # attest's names, with where they are defined
        self.body: list[ast.stmt] = []
        try:
            text = inspect.getsource(module)
        except (OSError, TypeError) as error:
            raise Unsupported(f"the source of {module.__name__} is not at hand") from error
        self.lines = text.split("\n")
        tree = ast.parse(text)
        self.mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self.originals = {each: ast.dump(each) for each in tree.body if isinstance(each, _DEFINITIONS)}
        for statement in tree.body:
            if isinstance(statement, _IMPORTS):
                self.body += self._imports_in(statement)
            elif not _is_idle(statement):
                self.body += _WithoutAttest(self).visit(ast.Module([statement], [])).body

    def _imports_in(self, statement: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                single: ast.stmt = ast.Import([alias])
            else:
                package = (self.module.__package__ or "").rsplit(".", max(statement.level - 1, 0))[0]
                origin = ".".join(filter(None, [package if statement.level else "", statement.module]))
                single = ast.ImportFrom(origin, [alias], 0)
            if not _is_attest(single):
                yield single
            elif isinstance(statement, ast.ImportFrom):
                self.borrowed[alias.asname or alias.name] = sys.modules[origin], alias.name
            else:
                self.borrowed[alias.asname or "attest"] = sys.modules["attest"], "__name__"

    def select(self, names: set[str]) -> tuple[list[ast.stmt], set[str]]:
        """The statements that these names need, and every name that those use."""
        facts = {each: _names_in(each) for each in self.body if not isinstance(each, ast.Pass)}
        chosen = {each for each, (bound, used) in facts.items() if self._is_for_its_effect(each, bound, used)}
        needed, count = set(names), -1
        while count != len(chosen):
            count = len(chosen)
            needed = needed.union(*(facts[each][1] for each in chosen))
            chosen |= {each for each, (bound, _) in facts.items() if bound & needed}
        return [each for each in self.body if each in chosen], needed

    def _is_for_its_effect(self, statement: ast.stmt, bound: set[str], used: set[str]) -> bool:
        """Such as a change to os.environ, or an import that registers operators."""
        if isinstance(statement, ast.Import):
            return not bound & self.mentioned
        return not bound and not used & self.borrowed.keys()

    def original_text(self, statement: ast.stmt) -> str:
        """With its comments, if it is a definition that has not been changed."""
        if not isinstance(statement, _DEFINITIONS) or self.originals.get(statement) != ast.dump(statement):
            return ""
        first = min(each.lineno for each in (statement, *statement.decorator_list))
        return "\n".join(self.lines[first - 1 : statement.end_lineno])


def _is_attest(node: ast.AST) -> bool:
    names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
    names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
    return any(name.partition(".")[0] == "attest" for name in names)


def _is_idle(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or (isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'")


def _names_in(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that it binds, and those that it uses."""
    top = symtable.symtable(ast.unparse(statement), "excerpt", "exec")
    bound = {each.get_name() for each in top.get_symbols() if each.is_assigned() or each.is_imported()}
    used, tables = set(), [top]
    while tables:
        table = tables.pop()
        used |= {each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global()}
        tables += table.get_children()
    return bound, used


class _WithoutAttest(ast.NodeTransformer):
    """A script is for one case, which was not declined and is to be run."""

    def __init__(self, source: _Source) -> None:
        self.source = source

    def value_of(self, node: ast.AST | None) -> Any:
        if isinstance(node, ast.Name):
            return vars(self.source.module).get(node.id)
        owner = self.value_of(node.value) if isinstance(node, ast.Attribute) else None
        return vars(owner).get(node.attr) if isinstance(node, ast.Attribute) and inspect.ismodule(owner) else None

    def describes(self, node: ast.expr) -> bool:
        is_call = isinstance(node, ast.Call) and self.value_of(node.func) is serves
        return is_call or isinstance(self.value_of(node), serves)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [each for each in node.decorator_list if not self.describes(each)]
        arguments = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        # Triton, and decorators such as torch.library's, read annotations.
        if not node.decorator_list and "constexpr" not in ast.unparse(node.args):
            node.returns = None
            for argument in arguments:
                argument.annotation = None
        return self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        body = getattr(node, "body", None)
        super().generic_visit(node)
        if body == []:
            body.append(ast.Pass())
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        only = node.body[0]
        raised = only.exc.func if isinstance(only, ast.Raise) and isinstance(only.exc, ast.Call) else None
        binds = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node.test))
        return None if self.value_of(raised) is Declined and not node.orelse and not binds else self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        """Without these two, memory starts as it does on a GPU, and a forward pass is computed in vain."""
        managers = [self.value_of(getattr(each.context_expr, "func", None)) for each in node.items]
        is_attests = all(each is steps.allocating_like or each is triton_hooks.without_launches for each in managers)
        node.items = [] if is_attests else node.items
        self.generic_visit(node)
        return node.body if is_attests else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return (node.body if node.test.value else node.orelse) if isinstance(node.test, ast.Constant) else node

    def visit_Call(self, node: ast.Call) -> Any:
        if self.value_of(node.func) is steps.is_routing:
            return ast.Constant(False)
        if self.value_of(node.func) is environment.architecture:
            return ast.Constant(environment.architecture())
        return self.visit(node.args[0]) if self.describes(node.func) and node.args else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.value_of(node.value)
        if not inspect.ismodule(owner) or owner.__name__.partition(".")[0] != "attest":
            return self.generic_visit(node)
        self.source.borrowed[node.attr] = owner, node.attr
        return ast.Name(node.attr, node.ctx)
