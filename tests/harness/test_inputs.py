import math

import torch

from kernels_benchmark_tools.frameworks.base import Inputs


def awkward(seed):
    base = torch.randn(6, 9, generator=torch.Generator().manual_seed(seed))
    base[0, 0] = math.nan
    return base.t(), base[1:, ::2], {"more": [torch.ones(3).expand(2, 3), seed]}, torch.empty(0)


def test_a_copy_keeps_strides_offsets_and_overlaps():
    values = awkward(0)
    turned, sliced, nest, _ = Inputs(values).args
    assert (turned.stride(), sliced.stride(), sliced.storage_offset()) == ((1, 9), (9, 2), 9)
    assert nest["more"][0].stride() == (0, 1)
    sliced.fill_(7)
    assert turned[0, 1] == 7 != values[0][0, 1]


def test_changes_are_found_and_undone():
    inputs = Inputs(awkward(0))
    assert inputs.changed() is None
    inputs.args[2]["more"][0][0, 1] = 2
    assert inputs.changed() == "input[2]['more'][0]"
    inputs.restore()
    assert inputs.changed() is None
    inputs.args[0].t_()
    assert inputs.changed() is not None
    inputs.restore()
    assert inputs.args[0].shape == (9, 6)


def test_new_values_go_into_the_same_tensors_if_they_fit():
    inputs = Inputs(awkward(0))
    tensor, version = inputs.args[1], inputs.args[1]._version
    inputs.load(awkward(1))
    assert inputs.args[1] is tensor
    assert tensor._version > version
    assert torch.equal(tensor, awkward(1)[1])
    assert inputs.args[2]["more"][1] == 1
    inputs.load((torch.ones(2),))
    assert inputs.args[0].tolist() == [1, 1]
