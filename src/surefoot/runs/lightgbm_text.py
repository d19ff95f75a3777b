"""A check of LightGBM's model text, whose native parser and predictor trust every size and index in it."""

import re
from itertools import pairwise
from typing import Any

# The others write several numbers for each row.
_OBJECTIVES = re.compile(
    "regression|regression_l1|huber|fair|poisson|quantile|mape|gamma|tweedie|binary|cross_entropy|cross_entropy_lambda"
    "|custom"
)
_OF_SPLITS = (
    "split_feature",
    "split_gain",
    "threshold",
    "decision_type",
    "left_child",
    "right_child",
    "internal_value",
    "internal_weight",
    "internal_count",
)
_OF_LEAVES = ("leaf_value", "leaf_weight", "leaf_count")
_OF_CATEGORIES = ("num_cat", "cat_boundaries", "cat_threshold")
_OF_LINEAR_LEAVES = ("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff")
_OF_TREES = {"num_leaves", "shrinkage", *_OF_SPLITS, *_OF_LEAVES, *_OF_CATEGORIES, *_OF_LINEAR_LEAVES}
_NUMBER = re.compile(r"-?([0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?|inf|nan)")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,10}")

Fields = dict[str, list[str]]


class CheckedBooster:
    """Is loaded in place of LightGBM's `Booster`, and becomes one if its text passes."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        from lightgbm import Booster

        check_model_text(state["_handle"])
        self.__class__ = Booster
        self.__setstate__(state)


def check_model_text(text: str) -> None:
    _require("\r" not in text and "\0" not in text and "\nparser:\n" not in text, "characters")
    head, *trees = re.split(r"(?m)^(?=Tree=)", text.partition("\nend of trees\n")[0] + "\n")
    header = _fields(head)
    _require(header.get("num_class") == header.get("num_tree_per_iteration") == ["1"], "number of outputs")
    _require(bool(_OBJECTIVES.fullmatch(header.get("objective", ["custom"])[0])), "objective")
    _require(_whole(header, "tree_sizes") == [len(tree.encode()) for tree in trees], "tree_sizes")
    _require(text.count("\nTree=") == len(trees), "number of trees")
    [last_column] = _whole(header, "max_feature_idx", 1)
    for tree in trees:
        # The parser stops at the first empty line.
        _check_tree(_fields(tree.partition("\n")[2].partition("\n\n")[0]), last_column + 1)


def _check_tree(tree: Fields, columns: int) -> None:
    _require(tree.keys() <= _OF_TREES, "fields")
    _require(all(_NUMBER.fullmatch(word) for words in tree.values() for word in words), "numbers")
    [leaves] = _whole(tree, "num_leaves", 1)
    for name in _OF_SPLITS:
        _require(len(tree.get(name, ())) == leaves - 1, name)
    # A lone leaf is written without a weight.
    for name in _OF_LEAVES if leaves > 1 else ["leaf_value"]:
        _require(len(tree.get(name, ())) == leaves, name)
    _require(all(0 <= column < columns for column in _whole(tree, "split_feature")), "split_feature")
    for name in ("left_child", "right_child"):
        # A negative child is a leaf. Any other must come after its parent, or a walk might never end.
        children = enumerate(_whole(tree, name))
        _require(all(-leaves <= child < 0 or parent < child < leaves - 1 for parent, child in children), name)
    _check_categories(tree)
    if _whole(tree, "is_linear", 1) != [0]:
        _check_linear_leaves(tree, leaves, columns)


def _check_categories(tree: Fields) -> None:
    """The threshold of a categorical split, which has an odd decision type, is the number of a set of categories."""
    [sets] = _whole(tree, "num_cat", 1)
    splits = zip(_whole(tree, "decision_type"), tree["threshold"], strict=True)
    _require(all(0 <= float(threshold) < sets for kind, threshold in splits if kind % 2), "threshold")
    if sets:
        edges = [0, *_whole(tree, "cat_boundaries", sets + 1)]
        _require(all(start <= end for start, end in pairwise(edges)), "cat_boundaries")
        _whole(tree, "cat_threshold", edges[-1])


def _check_linear_leaves(tree: Fields, leaves: int, columns: int) -> None:
    counts = _whole(tree, "num_features", leaves)
    _require(min(counts) >= 0, "num_features")
    _require(len(tree.get("leaf_const", ())) == leaves, "leaf_const")
    _require(len(tree.get("leaf_coeff", ())) == sum(counts), "leaf_coeff")
    _require(all(0 <= column < columns for column in _whole(tree, "leaf_features", sum(counts))), "leaf_features")


def _fields(block: str) -> Fields:
    """The words on each `name=words` line."""
    lines = [line.partition("=") for line in block.split("\n") if line]
    fields = {name: [word for word in words.split(" ") if word] for name, _, words in lines}
    # The parser drops an empty name, so it would read "=a=b" as the field a.
    _require(len(fields) == len(lines) and "" not in fields, "fields")
    return fields


def _whole(fields: Fields, name: str, count: int | None = None) -> list[int]:
    """The field's whole numbers, of which there must be `count` if that is given."""
    words = fields.get(name, [])
    _require(name in fields and count in (None, len(words)) and all(map(_WHOLE_NUMBER.fullmatch, words)), name)
    return [int(word) for word in words]


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"a LightGBM model with faulty {what}")
