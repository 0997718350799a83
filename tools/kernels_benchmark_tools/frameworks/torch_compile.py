"""Keeping what `torch.compile` makes for one workload from shaping what it makes for the next.

Dynamo compiles a function for the first sizes that it sees, then for all sizes, and after eight
tries not at all. Code for fixed sizes serves only its own workload, so it can stay. Code for all
sizes was tuned to the workload that came first, so it is dropped when the workload changes.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from torch.compiler import config as compiler_config
from torch.compiler import set_stance

from ..operation import Workload

_NO_LIMIT = 100_000
_ANY_SIZE = re.compile(r"\bsize=\[[^]]*None")
"""How a guard of code for all sizes is printed."""


@dataclass
class _Dynamo:
    """What Dynamo holds in this process."""

    last: object = None
    """It stands for the latest `Compilations`, which would keep a benchmark's tensors alive."""
    workload: str | None = None
    functions: dict[int, CodeType] = field(default_factory=dict)
    """Those that it has compiled in a benchmark, by id. The caller's others are left alone."""
    unexamined: list[CodeType] = field(default_factory=list)
    """Those that it has compiled since the workload changed."""
    is_known: bool = True
    """False if it compiled unseen, or gave up on a function, which it never tries again."""
    failures: int = 0
    """Those that it had counted by the end of a benchmark's latest step."""


_held = _Dynamo()


class Compilations:
    """Those of one workload and configuration."""

    def __init__(self, wl: Workload, warn: Callable[[str, str], None]) -> None:
        self._workload, self._warn = wl["name"], warn
        self._token = object()
        self._others = 0
        """How many of a function's tries the others have used."""

    @contextmanager
    def alone(self) -> Iterator[None]:
        dynamo = sys.modules.get("torch._dynamo")
        if dynamo and _held.last is not self._token:
            self._forget_others(dynamo)
        _held.last, _held.workload, failures = self._token, self._workload, _failures()
        # Inductor's cache on disk would give back the code that was tuned to another workload.
        tag = compiler_config.cache_key_tag
        compiler_config.cache_key_tag = tag + self._workload
        try:
            with self._watching(dynamo) if dynamo else nullcontext():
                yield
        finally:
            compiler_config.cache_key_tag = tag
        if not dynamo and "torch._dynamo" in sys.modules:
            _held.is_known = False
        _held.failures = _failures()
        if _held.failures > failures:
            _held.is_known = False
            self._warn("eager_fallback", "torch.compile gave up on a function, which ran eagerly.")
        elif dynamo and _is_off(dynamo):
            self._warn("eager_fallback", "torch.compile is switched off, so all code ran eagerly.")

    def _forget_others(self, dynamo: Any) -> None:
        dynamo.pgo.reset_code_state()
        entries = dynamo.eval_frame._debug_get_cache_entry_list
        # The script's own calls may have used up a function's tries.
        gave_up = _failures() > _held.failures
        if gave_up or _held.workload not in (None, self._workload):
            if gave_up or not _held.is_known:
                dynamo.reset_code_caches()
            for code in _held.unexamined:
                if any(_ANY_SIZE.search(str(entry.guard_manager)) for entry in entries(code)):
                    dynamo.eval_frame.reset_code(code)
            _held.unexamined, _held.is_known = [], True
        self._others = max((len(entries(code)) for code in _held.functions.values()), default=0)

    @contextmanager
    def _watching(self, dynamo: Any) -> Iterator[None]:
        limit = dynamo.config.recompile_limit + self._others
        # The accumulated limit also counts the code that was dropped.
        with (
            dynamo.config.patch(recompile_limit=limit, accumulated_recompile_limit=_NO_LIMIT),
            dynamo.convert_frame.register_bytecode_hook(_note_function),
        ):
            yield


def eagerly() -> AbstractContextManager[object]:
    """For a call that is not timed, and for which Dynamo must not compile anything anew."""
    return set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _note_function(code: CodeType, _compiled: CodeType) -> None:
    _held.functions[id(code)] = code
    _held.unexamined.append(code)


def _failures() -> int:
    """Frames that passed the limit, could not be traced, or whose error was suppressed."""
    utils = sys.modules.get("torch._dynamo.utils")
    return utils.counters["frames"]["total"] - utils.counters["frames"]["ok"] if utils else 0


def _is_off(dynamo: Any) -> bool:
    is_eager = dynamo.eval_frame._stance.stance == "force_eager"
    return is_eager or dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1"
