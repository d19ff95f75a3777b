"""The source of a user's rule, where an exported file can hold it: a function that needs only Python itself."""

import ast
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from surefoot.policies.components import Component
from surefoot.policies.rules import Rule


def rule_source(rule: Component) -> str | None:
    """A function `_your_rule` that gives the rule, with the constants and standard modules that it reads."""
    function = rule.owner if isinstance(rule, Rule) and rule.mask_parameter is None else None
    if not isinstance(function, FunctionType) or function.__closure__ or not (definition := _definition(function)):
        return None
    lines = []
    read = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    for name in sorted(read & function.__globals__.keys() & set(_global_names(function.__code__))):
        value = function.__globals__[name]
        if isinstance(value, ModuleType) and value.__name__ in sys.stdlib_module_names:
            lines.append(f"import {value.__name__} as {name}")
        elif _is_literal(value):
            lines.append(f"{name} = {value!r}")
        else:
            return None
    defaults = function.__defaults__ or ()
    named = function.__kwdefaults__ or {}
    if not _is_literal((defaults, named)):
        return None
    arguments = definition.args
    arguments.defaults = list(map(_expression, defaults))
    arguments.kw_defaults = [_expression(named[one.arg]) if one.arg in named else None for one in arguments.kwonlyargs]
    wrapper = ast.parse("def _your_rule(): pass").body[0]
    assert isinstance(wrapper, ast.FunctionDef)
    wrapper.body = [*ast.parse("\n".join(lines)).body, definition, ast.Return(ast.Name(definition.name))]
    return ast.unparse(wrapper)


def _definition(function: FunctionType) -> ast.FunctionDef | None:
    """Without its annotations. None if its file is gone, or has changed since the function was made."""
    code = function.__code__
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
        if code not in _codes(compile(module, code.co_filename, "exec", dont_inherit=True)):
            return None
    except (OSError, SyntaxError):
        return None
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef) and not node.decorator_list)
    definition = next(
        (node for node in functions if (node.lineno, node.name) == (code.co_firstlineno, code.co_name)), None
    )
    for node in ast.walk(definition) if definition else ():
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Global):
            return None
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return definition


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    return (name for part in _codes(code) for name in part.co_names)


def _is_literal(value: Any) -> bool:
    if type(value) in (tuple, list, set):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return _is_literal(list(value.items()))
    return type(value) in (int, bool, str, type(None)) or (type(value) is float and abs(value) < float("inf"))


def _expression(value: Any) -> ast.expr:
    return ast.parse(repr(value), mode="eval").body
