"""How a decision tree chooses, in native code.

After its kind, a tree's program has whether it defers, the number of the action's dimensions, and for listed actions
each dimension's least value and its number of values. The root follows:

    AT_MOST  the distance to the side of "no", a formula, the threshold, and then the side of "yes"
    AMONG    the distance to the side of "no", a column, how many values, the values, and then the side of "yes"
    LEAF     a formula for each dimension
    BY_RULE

A formula is its number of terms, whether it starts from the rule, its constant, and each term's column and factor.
A program is float32, so a number that must keep every digit of a float64 takes three entries, which add up to it.
"""

from typing import Any

import numpy as np

from surefoot.native.jit import inner_kernel, lean_kernel
from surefoot.native.pointers import at
from surefoot.policies.tree_nodes import AtMost, Formula, Leaf, Node
from surefoot.spaces.dimensions import COUNT, FIELDS, FLAGS, LOW, allows, settle

_AT_MOST, _AMONG, _LEAF, _BY_RULE = range(4)
_DIMENSIONS = 2
_RANGES = 3
_NUMBER = 3  # entries
_RANGE = _NUMBER + 1
_TERM = 1 + _NUMBER
_FIRST_TERM = 2 + _NUMBER


def entries(root: Node, lows: np.ndarray, counts: np.ndarray) -> list[float]:
    """The program from its number of dimensions on."""
    ranges = [entry for low, count in zip(lows, counts, strict=True) for entry in (*_parts(low), count)]
    return [len(lows), *ranges, *_node_entries(root)]


def _node_entries(node: Node) -> list[float]:
    if isinstance(node, Leaf):
        formulas = [entry for formula in node.formulas for entry in _formula_entries(formula)]
        return [_LEAF, *formulas] if formulas else [_BY_RULE]
    test = node.test
    if isinstance(test, AtMost):
        kind = _AT_MOST
        body = [*_formula_entries(Formula(0.0, test.terms)), *_parts(test.threshold)]
    else:
        kind = _AMONG
        body = [test.column, len(test.values), *(part for value in test.values for part in _parts(value))]
    body += _node_entries(node.yes)
    return [kind, 2 + len(body), *body, *_node_entries(node.no)]


def _formula_entries(formula: Formula) -> list[float]:
    terms = [entry for column, factor in formula.terms for entry in (column, *_parts(factor))]
    return [len(formula.terms), formula.from_rule, *_parts(formula.constant), *terms]


def _parts(number: float) -> list[float]:
    first = float(np.float32(number))
    second = float(np.float32(number - first))
    return [first, second, number - first - second]


@inner_kernel
def _number(parts: Any) -> Any:
    return np.float64(parts[0]) + np.float64(parts[1]) + np.float64(parts[2])


@inner_kernel
def _value(formula: Any, codes: Any, proposed: float) -> Any:
    total = (proposed if formula[1] else 0.0) + _number(at(formula, 2))
    for index in range(int(formula[0])):
        term = at(formula, _FIRST_TERM + index * _TERM)
        total += _number(at(term, 1)) * codes[int(term[0])]
    return total


@inner_kernel
def _after(formula: Any) -> Any:
    return at(formula, _FIRST_TERM + int(formula[0]) * _TERM)


@inner_kernel
def _find_leaf(program: Any, codes: Any) -> Any:
    node = at(program, _RANGES + int(program[_DIMENSIONS]) * _RANGE)
    while node[0] < _LEAF:
        if node[0] == _AT_MOST:
            threshold = _after(at(node, 2))
            holds = _value(at(node, 2), codes, 0.0) <= _number(threshold)
            yes = at(threshold, _NUMBER)
        else:
            holds = False
            for index in range(int(node[3])):
                holds |= codes[int(node[2])] == _number(at(node, 4 + index * _NUMBER))
            yes = at(node, 4 + int(node[3]) * _NUMBER)
        node = yes if holds else at(node, int(node[1]))
    return node


@inner_kernel
def listed_action(program: Any, codes: Any, mask: Any, count: int, deferred: int) -> Any:
    """The leaf's action, or if the mask forbids it the nearest legal one, and of several such the first."""
    leaf = _find_leaf(program, codes)
    if leaf[0] == _BY_RULE:
        return np.int64(deferred)
    formula = at(leaf, 1)
    wanted = np.int64(0)
    for index in range(int(program[_DIMENSIONS])):
        span = at(program, _RANGES + index * _RANGE)
        low = _number(span)
        high = low + (np.float64(span[_NUMBER]) - 1)
        value = _value(formula, codes, 0.0)
        value = value if value > low else low
        value = value if value < high else high
        wanted = wanted * int(span[_NUMBER]) + int(np.floor(value + 0.5) - low)
        formula = _after(formula)
    if mask[wanted]:
        return wanted
    best = np.int64(-1)
    least = np.int64(0)
    for action in range(count):
        distance = _distance(program, wanted, action)
        if mask[action] and (best < 0 or distance < least):
            best = np.int64(action)
            least = distance
    return best


@inner_kernel
def _distance(program: Any, first: int, second: int) -> Any:
    """Between two listed actions, summed over their dimensions."""
    total = np.int64(0)
    for index in range(int(program[_DIMENSIONS]) - 1, -1, -1):
        values = int(program[_RANGES + index * _RANGE + _NUMBER])
        total += abs(first % values - second % values)
        first //= values
        second //= values
    return total


@inner_kernel
def vector_action(program: Any, codes: Any, mask: Any, table: Any, action: Any) -> None:
    """If the tree defers, `action` holds the rule's at first. A masked value gives way to the nearest legal one."""
    leaf = _find_leaf(program, codes)
    if leaf[0] == _BY_RULE:
        return
    formula = at(leaf, 1)
    for index in range(int(program[_DIMENSIONS])):
        dimension = at(table, index * FIELDS)
        action[index] = settle(_value(formula, codes, action[index]), dimension)
        formula = _after(formula)
        if dimension[FLAGS] >= 0:
            wanted = int(action[index] - dimension[LOW])
            best = -1
            for place in range(int(dimension[COUNT])):
                if allows(mask, dimension, place) and (best < 0 or abs(place - wanted) < abs(best - wanted)):
                    best = place
            action[index] = dimension[LOW] + (best if best > 0 else 0)


@lean_kernel
def fill_vector_actions(program: Any, codes: Any, masks: Any, table: Any, actions: Any) -> None:
    for row in range(len(codes)):
        seen = at(codes, row * codes.shape[1])
        mask = at(masks, row * masks.shape[1])
        vector_action(at(program, 0), seen, mask, at(table, 0), at(actions, row * len(table)))
