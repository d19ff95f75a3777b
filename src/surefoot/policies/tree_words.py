"""A decision tree as plain if-then lines."""

from collections.abc import Iterator, Sequence

import numpy as np

from surefoot.display import exact
from surefoot.policies.tree_nodes import Among, AtMost, Formula, Leaf, Node, Path, Terms, leaves_of
from surefoot.spaces.naming import Naming


def tree_lines(root: Node, naming: Naming, rule: str) -> list[str]:
    """Where some leaves only follow the `rule`, the others are its exceptions. Else the first line that fits counts."""
    leaves = list(_in_order(root))
    if isinstance(root, Leaf):
        return [f"Always: {_action(root, naming, rule)}."]
    if any(not leaf.formulas for *_, leaf in leaves):
        exceptions = [(path, leaf) for path, _, leaf in leaves if leaf.formulas]
        lines = [f"If {_conditions(path, naming)}, then {_action(leaf, naming, rule)}." for path, leaf in exceptions]
        return [f"Follow {rule}, except in these cases.", *lines]
    lines = []
    for place, (_, needed, leaf) in enumerate(leaves):
        opening = f"{'Else if' if place else 'If'} {_conditions(needed, naming)}, then" if needed else "Else"
        lines.append(f"{opening} {_action(leaf, naming, rule)}.")
    return lines


def tree_remarks(root: Node, naming: Naming) -> list[str]:
    """What a reader must know besides the lines, to act just as the tree does."""
    interface = naming.interface
    space = interface.vectors
    lows = interface.actions.lows if space is None else space.lows
    limits = dict[str, list[str]]()
    for dimension, name in enumerate(naming.dimensions):
        formulas = [leaf.formulas[dimension] for leaf in leaves_of(root) if leaf.formulas]
        if not any(formula.terms or formula.from_rule for formula in formulas):
            continue
        if space is None:
            ends = (lows[dimension], lows[dimension] + interface.actions.categories[dimension] - 1)
        else:
            ends = space.shown_bounds(dimension)
        rounding = ["rounded to a whole number (halves up)"] * bool(space is None or space.whole[dimension])
        if steps := [*rounding, *_kept_within(*ends)]:
            limits.setdefault(" and ".join(steps), []).append(name)
    remarks = [f"The result for {', '.join(names)} is {steps}." for steps, names in limits.items()]
    if limits and naming.action_labels:
        codes = interface.actions.codes_at(np.arange(interface.actions.count)).tolist()
        pairs = (
            f"{label} is {', '.join(map(exact, row))}" for label, row in zip(naming.action_labels, codes, strict=True)
        )
        remarks.append(f"As numbers, {'; '.join(pairs)}.")
    if interface.masked:
        remarks.append(
            "An action that the mask forbids gives way to the nearest legal one, the lower if two are as near."
        )
    if interface.projected:
        remarks.append("The action then goes through your projection.")
    return remarks


def expression(formula: Formula, columns: Sequence[str], rule: str = "") -> str:
    """It is also Python if the names are, and then adds up in the same order as native code."""
    parts = [(1.0, rule)] * formula.from_rule
    if formula.constant or not (parts or formula.terms):
        parts.append((formula.constant, ""))
    parts += [(factor, columns[column]) for column, factor in formula.terms]
    text = ""
    for factor, name in parts:
        size = name if name and abs(factor) == 1 else " * ".join(filter(None, (exact(abs(factor)), name)))
        text += f" {'-' if factor < 0 else '+'} {size}" if text else f"{'-' if factor < 0 else ''}{size}"
    return text


def fixed_action(leaf: Leaf, naming: Naming) -> str | None:
    """The name of the one listed action that a leaf always gives, if there is one."""
    actions = naming.interface.actions
    constants = np.array([[formula.constant for formula in leaf.formulas]])
    if naming.interface.vectors or any(formula.terms for formula in leaf.formulas) or actions.invalid(constants)[0]:
        return None
    return naming.action(int(actions.indices(constants)[0]))


def _factored(formula: Formula, columns: Sequence[str], rule: str) -> str:
    """As `expression`, with a factor that all its terms share written once."""
    sizes = {abs(factor) for _, factor in formula.terms}
    if len(formula.terms) < 2 or len(sizes) > 1 or sizes == {1}:
        return expression(formula, columns, rule)
    shared = formula.terms[0][1]
    inner = expression(Formula(0.0, tuple((column, factor / shared) for column, factor in formula.terms)), columns)
    return expression(Formula(formula.constant, ((0, shared),), formula.from_rule), [f"({inner})"], rule)


def _kept_within(low: float, high: float) -> list[str]:
    least, most = (f"{end:.7g}" for end in (low, high))
    if np.isfinite(low) and np.isfinite(high):
        return [f"kept from {least} to {most}"]
    return [f"kept at {least} or more"] if np.isfinite(low) else [f"kept at {most} or less"] * bool(np.isfinite(high))


def _in_order(node: Node, path: Path = (), needed: Path = ()) -> Iterator[tuple[Path, Path, Leaf]]:
    """Each leaf with all its conditions, and with those that it needs if no earlier leaf has fitted.

    The side with fewer leaves comes first, which keeps the lines short.
    """
    if isinstance(node, Leaf):
        yield path, needed, node
        return
    first = len(leaves_of(node.yes)) <= len(leaves_of(node.no))
    sides = {True: node.yes, False: node.no}
    yield from _in_order(sides[first], (*path, (node.test, first)), (*needed, (node.test, first)))
    yield from _in_order(sides[not first], (*path, (node.test, not first)), needed)


def _conditions(path: Path, naming: Naming) -> str:
    """Thresholds on one sum become one range."""
    ranges = dict[Terms, list[float]]()
    lists = []
    for test, holds in _with_short_lists(path):
        if isinstance(test, AtMost):
            ends = ranges.setdefault(test.terms, [-np.inf, np.inf])
            ends[holds] = min(ends[1], test.threshold) if holds else max(ends[0], test.threshold)
        else:
            lists.append(_listed(test, holds, naming))
    return " and ".join([*lists, *(_ranged(terms, low, high, naming) for terms, (low, high) in ranges.items())])


def _with_short_lists(path: Path) -> Path:
    """A list of a column's values takes in every other test of that column alone."""
    for listing, wanted in path:
        if isinstance(listing, Among) and wanted:
            own = [step for step in path if step[0].columns == {listing.column}]
            codes = np.repeat(np.array(listing.values)[:, None], listing.column + 1, axis=1)
            values = codes[np.all([test.holds(codes) == holds for test, holds in own], axis=0), 0].tolist()
            if values:
                others = tuple(step for step in path if step not in own)
                return ((Among(listing.column, tuple(values)), True), *_with_short_lists(others))
    return path


def _listed(test: Among, holds: bool, naming: Naming) -> str:
    values = ", ".join(naming.observed(test.column, value) for value in test.values)
    verb = ("is", "is not") if len(test.values) == 1 else ("is one of", "is none of")
    return f"{naming.columns[test.column]} {verb[not holds]} {values}"


def _ranged(terms: Terms, above: float, most: float, naming: Naming) -> str:
    text = expression(Formula(0.0, terms), naming.columns)
    if naming.state_labels and terms == ((0, 1.0),):
        first = naming.interface.observations.starts[0]
        ends = np.clip([np.floor(above) + 1, np.floor(most)], first, first + len(naming.state_labels) - 1)
        low, high = (naming.observed(0, end) for end in ends)
        return f"{text} is {low}" if low == high else f"{text} is from {low} to {high}"
    units = {naming.unit_of_column(column) for column, _ in terms}
    unit = f" {units.pop()}".rstrip() if len(units) == 1 else ""
    if np.isinf(most):
        return f"{text} > {exact(above)}{unit}"
    return f"{f'{exact(above)} < ' if np.isfinite(above) else ''}{text} <= {exact(most)}{unit}"


def _action(leaf: Leaf, naming: Naming, rule: str) -> str:
    if not leaf.formulas:
        return f"follow {rule}"
    if naming.action_labels and (label := fixed_action(leaf, naming)):
        return label
    parts = []
    for dimension, (name, formula) in enumerate(zip(naming.dimensions, leaf.formulas, strict=True)):
        if formula.terms or formula.from_rule:
            parts.append(f"{name} = {_factored(formula, naming.columns, f'the {name} of {rule}')}")
        else:
            parts.append(f"{name} = {naming.chosen(dimension, formula.constant)} {naming.unit(name)}".rstrip())
    return "; ".join(parts)
