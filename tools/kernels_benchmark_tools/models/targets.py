"""What a kernel replaces in a model: the `forward` of a class of layer, or a function."""

import difflib
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from torch.nn import Module

from ..errors import UsageError
from ..operation import Kernel

_HARNESS = __name__.partition(".")[0]
_WHOLE_PATH = "For a function, give its whole path, as in 'torch.nn.functional.gelu'."


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    function: Kernel
    """A `forward` takes its layer first."""
    layers: Sequence[Module] = ()
    aliases: Sequence[tuple[object, str]] = ()
    """Each place where a function is held under a name."""

    @contextmanager
    def replaced_by(self, kernel: Kernel) -> Iterator[None]:
        """A kernel may itself call what it replaces, by any name, and then gets the original."""
        is_inside = False

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            nonlocal is_inside
            if is_inside:
                return self.function(*args, **kwargs)
            is_inside = True
            try:
                return kernel(*args, **kwargs)
            finally:
                is_inside = False

        with ExitStack() as stack:
            for layer in self.layers:
                assign(stack, layer, "forward", partial(stand_in, layer))
            for owner, name in self.aliases:
                assign(stack, owner, name, stand_in)
            yield


def assign(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """Until the stack closes."""
    if name in vars(owner):
        stack.callback(setattr, owner, name, vars(owner)[name])
    else:
        stack.callback(delattr, owner, name)
    setattr(owner, name, value)


def find_target(model: Module, wanted: Any) -> Target:
    if isinstance(wanted, str) and "." in wanted:
        return _at_path(model, wanted)
    if isinstance(wanted, str) or (isinstance(wanted, type) and issubclass(wanted, Module)):
        return _of_class(model, wanted)
    if isinstance(wanted, Module) or not callable(wanted):
        raise UsageError(
            f"trace.operation takes a layer's class or its name, or a function's dotted path, "
            f"and not a {type(wanted).__name__} object. For a layer, pass type(layer)."
        )
    return _of_function(model, wanted, getattr(wanted, "__name__", "function"), [])


def _at_path(model: Module, path: str) -> Target:
    home, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(home)
        found = getattr(owner, name)
    except (ImportError, AttributeError, ValueError) as error:
        _refuse_one_layer(model, path)
        raise UsageError(
            f"There is no function {path!r}: {error}. {_WHOLE_PATH} For a layer, name its class."
        ) from None
    if isinstance(found, type) or not callable(found):
        return find_target(model, found)
    if isinstance(vars(owner).get(name), (staticmethod, classmethod)):
        raise UsageError(f"{path} is a static or class method. Choose the layer that calls it.")
    return _of_function(model, found, name, [(owner, name)])


def _of_class(model: Module, wanted: str | type[Module]) -> Target:
    name = wanted if isinstance(wanted, str) else wanted.__name__
    layers = [each for each in model.modules() if wanted in (type(each), type(each).__name__)]
    if not layers:
        _refuse_one_layer(model, name)
        kinds = sorted({type(each).__name__ for each in model.modules()})
        close = difflib.get_close_matches(name, kinds, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise UsageError(
            f"The model has no layer {name!r}.{hint} It has {', '.join(kinds)}. {_WHOLE_PATH}"
        )
    if len({type(each).forward for each in layers}) > 1:
        raise UsageError(f"Several classes in the model are named {name}. Pass the class itself.")
    if any("forward" in vars(each) for each in layers):
        raise UsageError(
            f"The forward of a {name} has been replaced already, as by device_map= or a patch. "
            "Capture the model as it is without that."
        )
    return Target(name, type(layers[0]).forward, layers)


def _refuse_one_layer(model: Module, path: str) -> None:
    if (layer := dict(model.named_modules()).get(path)) is not None:
        raise UsageError(
            f"{path!r} is one layer of the model, and a kernel replaces all those of a class. "
            f"Pass {type(layer).__name__!r}."
        ) from None


def _of_function(
    model: Module, function: Kernel, name: str, known: list[tuple[object, str]]
) -> Target:
    """`from x import f` and `self.act = f` each make another name for it."""
    modules = [
        each
        for path, each in list(sys.modules.items())
        if issubclass(type(each), ModuleType) and not path.startswith(_HARNESS)
    ]
    aliases = [
        (owner, alias)
        for owner in (*modules, *model.modules())
        for alias, value in list(vars(owner).items())
        if value is function
    ]
    return Target(name, function, aliases=[*known, *aliases])
