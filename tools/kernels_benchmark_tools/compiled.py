"""What compilers made of the code that a call runs: its loops, kernels, graphs and breaks."""

import cProfile
import gc
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from .frameworks.torch_compile import eagerly
from .native.loader import loaded

_TRITON_KERNELS = ("CompiledKernel", "StaticallyLaunchedCudaKernel")
_PATH = re.compile(r"(?<![\w>)\]])/(?:[^\s/\"']+/)+(?=[\w.])")
_SELF_TEST = re.compile(r"\n+def (?:get_args|benchmark_compiled_module)\(")
_LONGEST_CODE = 200_000


def add_compiled(call: dict[str, Any], work: Callable[[], object]) -> str:
    """Adds to a record's `call`, for which `work` makes one more. Gives the generated code."""
    _add_spills([step for step in call["steps"] if "registers" in step])
    if not call["graphs"] and not any(build.loops for build in loaded.values()):
        return ""
    ran = _functions_of(work)
    names = [step["name"] for step in call["steps"]] + [f for f in ran if isinstance(f, str)]
    call["loops"] = [
        {key: value for key, value in loop.items() if key != "exports"}
        for name, build in loaded.items()
        for used in [set(re.findall(rf"\b{name}(?:::|\.)(\w+)", " ".join(names)))]
        for loop in build.loops
        if used.intersection(loop["exports"])
    ]
    if not call["graphs"]:
        return ""
    with eagerly():
        source = [each for each in _functions_of(work) if isinstance(each, CodeType)]
    call["breaks"] = _graph_breaks(source)
    files = {each.co_filename for each in ran if isinstance(each, CodeType)}
    return _generated_code(files) if all(map(_is_shown_anyway, source)) else ""


def _functions_of(work: Callable[[], object]) -> list[CodeType | str]:
    """This profiler is written in C, so Dynamo does not try to compile it."""
    with cProfile.Profile() as session:
        work()
    return [each.code for each in session.getstats()]


def _add_spills(steps: list[dict[str, Any]]) -> None:
    """A trace has all of a launch but that. Several kernels may share a name."""
    kernels = (each for build in loaded.values() for each in build.kernels)
    known = [(each["name"], each["registers"], each["spilled_bytes"]) for each in kernels]
    if steps and "triton.compiler" in sys.modules:
        # Triton and Inductor keep no list of what they have loaded. They count in words.
        held = (vars(each) for each in gc.get_objects() if type(each).__name__ in _TRITON_KERNELS)
        known += [(k["name"], k["n_regs"], 4 * k["n_spills"]) for k in held if k.get("n_regs")]
    for step in steps:
        if alike := [
            size for *kernel, size in known if kernel == [step["name"], step["registers"]]
        ]:
            step["spilled_bytes"] = min(alike)


def _graph_breaks(source: list[CodeType]) -> list[dict[str, Any]]:
    """Dynamo lists those of the whole process. Only a cause's first line is free of values."""
    lines = {(code.co_filename, line) for code in source for *_, line in code.co_lines()}
    found = {}
    for each in sys.modules["torch._dynamo.utils"].graph_break_reasons:
        own = [frame for frame in each.user_stack if not _is_library(frame.filename)]
        if own and (own[-1].filename, own[-1].lineno) in lines:
            cause = each.reason.strip().partition("\n")[0][:200]
            cause = "A branch depends on a tensor" if cause.startswith("generic_jump") else cause
            found[Path(own[-1].filename).name, own[-1].lineno] = cause
    return [{"file": file, "line": line, "cause": cause} for (file, line), cause in found.items()]


def _is_library(file: str) -> bool:
    """Torch, the harness or Python itself."""
    ours = str(Path(torch.__file__).parent), str(Path(__file__).parent), "<"
    is_installed = "site-packages" in file or "dist-packages" in file
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and not is_installed
    return file.startswith(ours) or is_standard


def _is_shown_anyway(code: CodeType) -> bool:
    """Generated code gives its source away, and that of another package may be a secret."""
    return _is_library(code.co_filename) or Path(code.co_filename).is_relative_to(Path.cwd())


def _generated_code(files: set[str]) -> str:
    cache = sys.modules.get("torch._inductor.codecache")
    modules = dict.fromkeys(each.__file__ for each in cache.PyCodeCache.modules) if cache else {}
    texts = (Path(file).read_text(encoding="utf-8") for file in modules if file in files)
    graphs = [_SELF_TEST.split(text)[0] for text in texts if "def call(" in text]
    numbered = (f"# Graph {n} of {len(graphs)}\n{text}\n" for n, text in enumerate(graphs, 1))
    return _PATH.sub("", "\n".join(numbered))[:_LONGEST_CODE]
