from collections import OrderedDict, UserDict, deque, namedtuple

import pytest
import torch

from kernels_benchmark_tools.frameworks.trees import leaves, map_leaves
from tests.harness.support import operation

Pair = namedtuple("Pair", "low high")


class Row(list):
    pass


@pytest.mark.parametrize("pair", [(1, 2), [1, 2], Pair(1, 2), Row([1, 2]), torch.Size([1, 2])])
@pytest.mark.parametrize("mapping", [dict, OrderedDict, UserDict])
def test_any_mapping_tuple_or_list_is_a_container(pair, mapping):
    tree = (mapping(b=pair, a=None),)
    assert list(leaves(tree, "x")) == [
        ("x[0]['b'][0]", 1),
        ("x[0]['b'][1]", 2),
        ("x[0]['a']", None),
    ]
    (changed,) = map_leaves(lambda leaf: 0 if leaf is None else 2 * leaf, tree)
    assert (type(changed), type(changed["b"])) == (dict, type(pair))
    assert (list(changed["b"]), changed["a"]) == ([2, 4], 0)


def test_other_containers_are_single_values():
    queue = deque([1, 2])
    assert list(leaves([queue, "ab"])) == [("[0]", queue), ("[1]", "ab")]


def test_a_plain_tuple_may_stand_for_torchs_named_result(bench):
    record = bench(operation(lambda x: x.max(-1)), lambda x: (x.amax(-1), x.argmax(-1)))
    assert record["ok"]
    assert [part["name"] for part in record["signature"]["outputs"]] == ["output[0]", "output[1]"]
