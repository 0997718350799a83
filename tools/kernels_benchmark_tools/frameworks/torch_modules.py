"""Changes to a whole `torch.nn.Module` that its own methods make only in part."""

from collections.abc import Iterable

import torch


def plain_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The attributes that are neither parameters nor buffers, which `Module.to` leaves behind."""
    return {
        f"{path}.{name}": value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, torch.Tensor)
    }


def move_plain_tensors(
    module: torch.nn.Module, names: Iterable[str], device: torch.device | None, dtype: torch.dtype
) -> None:
    for each in names:
        path, _, name = each.rpartition(".")
        part = module.get_submodule(path)
        tensor = getattr(part, name).to(device=device)
        setattr(part, name, tensor.to(dtype) if tensor.is_floating_point() else tensor)


def switch_off_dropout(module: torch.nn.Module) -> None:
    """`Module.eval` would also make batch norm use its running statistics."""
    for part in module.modules():
        if isinstance(part, (torch.nn.MultiheadAttention, torch.nn.RNNBase)):
            part.dropout = 0.0
        elif isinstance(part, torch.nn.RReLU) or _drops_by_function(part):
            part.training = False


def _drops_by_function(part: torch.nn.Module) -> bool:
    """As in `F.dropout(x, p, self.training)`, or `dropout_p=self.p if self.training else 0`."""
    code = getattr(part.forward, "__code__", None)
    names = " ".join([*code.co_names, *map(str, code.co_consts[1:])]) if code else ""
    return "dropout" in names and "batch_norm" not in names and "instance_norm" not in names
