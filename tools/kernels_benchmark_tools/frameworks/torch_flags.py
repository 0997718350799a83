"""Torch's global settings that change speed or precision."""

import os
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from typing import Any

import torch

Flags = Mapping[str, Any]
"""Global settings that change speed or precision, by name."""

# A setting comes before those that it overwrites. Not every torch has all of them.
_BACKEND_SETTINGS = (
    "cudnn.allow_tf32",
    "fp32_precision",
    "cudnn.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "cuda.matmul.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "mkldnn.conv.fp32_precision",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.allow_fp16_accumulation",
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "mkldnn.enabled",
)
_AUTOCAST_DEVICES = ("cpu", "cuda", "xpu", "mps")
_TF32_BY_DEFAULT = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"


def read() -> dict[str, Any]:
    return {name: _get(getter) for name, (getter, _) in _settings().items()}


def apply(flags: Flags) -> None:
    for name, (getter, setter) in _settings().items():
        if flags[name] is not None and _get(getter) != flags[name]:
            setter(flags[name])


def variables() -> dict[str, str]:
    """Those that are set, of the environment's that change torch's precision."""
    names = (_TF32_BY_DEFAULT, "NVIDIA_TF32_OVERRIDE")
    return {name: os.environ[name] for name in names if name in os.environ}


def for_baseline(flags: Flags) -> Flags:
    """Float32 products as torch has them until a cell says otherwise.

    That is at full precision, unless the environment turns TF32 on, as NVIDIA's containers do.
    """
    exact = _with_exact_products(flags)
    if os.environ.get(_TF32_BY_DEFAULT) != "1" or flags["float32_matmul_precision"] == "highest":
        return exact
    cublas = {name: value for name, value in flags.items() if name == "cuda.matmul.fp32_precision"}
    return exact | {"float32_matmul_precision": "high"} | cublas


def for_reference(flags: Flags) -> Flags:
    """Without any TF32, which cuDNN uses by default, and without autocast."""
    off = ["cudnn.allow_tf32", *(f"autocast.{kind}" for kind in _AUTOCAST_DEVICES)]
    exact = _at_full_precision(_with_exact_products(flags), ("fp32_precision",))
    return exact | dict.fromkeys(off, False)


def _with_exact_products(flags: Flags) -> dict[str, Any]:
    lowered = ("matmul.fp32_precision", "mkldnn.conv.fp32_precision")
    return _at_full_precision(flags, lowered) | {"float32_matmul_precision": "highest"}


def _at_full_precision(flags: Flags, endings: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: "ieee" if name.endswith(endings) and value in ("tf32", "bf16") else value
        for name, value in flags.items()
    }


def _get(getter: Callable[[], Any]) -> Any:
    try:
        return getter()
    except RuntimeError:
        # Torch refuses to read its older TF32 settings once the newer ones disagree with them.
        return None


def _deterministic() -> str:
    if not torch.are_deterministic_algorithms_enabled():
        return "off"
    return "warn" if torch.is_deterministic_algorithms_warn_only_enabled() else "on"


def _set_deterministic(mode: str) -> None:
    torch.use_deterministic_algorithms(mode != "off", warn_only=mode == "warn")


@cache
def _settings() -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    settings: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "default_dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "deterministic": (_deterministic, _set_deterministic),
        "float32_matmul_precision": (
            torch.get_float32_matmul_precision,
            torch.set_float32_matmul_precision,
        ),
    }
    for path in _BACKEND_SETTINGS:
        *parents, name = path.split(".")
        try:
            owner = reduce(getattr, parents, torch.backends)
            _get(partial(getattr, owner, name))
        except AttributeError:
            continue
        settings[path] = partial(getattr, owner, name), partial(setattr, owner, name)
    for kind in _AUTOCAST_DEVICES:
        settings[f"autocast.{kind}"] = (
            partial(torch.is_autocast_enabled, kind),
            partial(torch.set_autocast_enabled, kind),
        )
    for kernel in ("flash", "mem_efficient", "math", "cudnn"):
        settings[f"sdpa.{kernel}"] = (
            getattr(torch.backends.cuda, f"{kernel}_sdp_enabled"),
            getattr(torch.backends.cuda, f"enable_{kernel}_sdp"),
        )
    return settings
