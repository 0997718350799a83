"""What the compilers say of a build: which loops they vectorised, and what each kernel needs."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from .sources import DEVICE_SUFFIX

Remark = dict[str, Any]

GCC_FLAGS = ["-fopt-info-vec-optimized-missed"]
CLANG_FLAGS = [f"-Rpass{kind}=loop-vectorize" for kind in ("", "-missed", "-analysis")]
NVCC_FLAGS = ["-Xptxas=-v"]

LOOP_REMARK = re.compile(r"(?m)^(.+?):(\d+):\d+: (?:optimized|missed|remark): +(.*)\n(?: .*\n)*")
_VECTORISED = re.compile(r"loop vectorized|vectorized loop")
_MISSED = re.compile(r"couldn't vectorize loop|loop not vectorized")
# The compiler's own words may quote the source, which may be private.
_CAUSES = {
    r"__asm__|\{v\}|volatile": "it holds something volatile",
    r"clobbers memory|call instruction|function call": "it calls a function, or may throw",
    r"control flow": "it has a branch",
    r"reorder floating|reduction|unsupported use": "each step needs the result of the one before",
    r"alias|dependenc|array bounds": "its reads and writes may overlap",
    r"access|data.ref|gather|strided": "its elements are not adjacent",
    r"number of (?:loop )?iterations": "its length is not known when it starts",
    r"profitable|cost.model": "the compiler expected no gain",
}
_SWITCHED_OFF = re.compile(
    r'no-(?:tree-)?(?:loop-)?vectorize|novector|vectorize\(disable|optnone|[-"]O[01gs]\b'
)
_LOOP = re.compile(r"\b(?:for|while)\s*\(")
_BY_HAND = re.compile(r"(?i)_mm\d*_|\bv\w+q_[fsu]\d|simd::|vectorized|\bvec\w*::|lanes|loadu")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_REORDERS = re.compile(r"omp .*(?:simd|reduction)|fast-math|Ofast|associative-math|unsafe-math")
# The list of exports begins like a function, but has no name.
_FUNCTION = re.compile(
    r"(?m)^(?:TORCH_LIB|PYBIND|.{0,9}PyMethodDef|"
    r"(?!namespace)(?:__attribute__\S+ )?\w[^;=(){}\n]*?\b(\w+)\([^;{]*\{)"
)
_EXPORT = re.compile(r'(?s)(?:\.def\(|\.impl\(|\{)\s*"(\w+)(.*?)(?=\.def\(|\.impl\(|METH_|\n\}|\Z)')
_KERNEL = re.compile(
    r"Compiling entry function '(?P<name>\S+)' for '(?P<arch>\w+)'(?s:.*?)"
    r"(?P<spilled>\d+) bytes spill stores(?s:.*?)Used (?P<registers>\d+) registers"
    r"(?:.*?(?P<shared>\d+) bytes smem)?"
)


def kernels_in(log: str) -> list[Remark]:
    return [
        {
            "name": torch._C._demangle(found["name"]),
            "arch": found["arch"],
            "registers": int(found["registers"]),
            "spilled_bytes": int(found["spilled"]),
            "shared_bytes": int(found["shared"] or 0),
        }
        for found in _KERNEL.finditer(log)
    ]


def loops_in(said: str, files: Sequence[Path], flags: Sequence[str]) -> list[Remark]:
    """The innermost loops of the build's own files, each with the exports that lead to it."""
    texts = {path: _code(path) for path in files if path.suffix not in (DEVICE_SUFFIX, ".cuh")}
    remarks, reached = _by_place(said), _reached_by_exports(texts.values())
    loops = []
    for path, text in texts.items():
        lines = text.split("\n")
        starts = [(text.count("\n", 0, f.start()), f[1] or "") for f in _FUNCTION.finditer(text)]
        for first, end in _innermost_loops(lines):
            own = " ".join(remarks.get((path.name, n + 1), "") for n in range(first, end))
            start, owner = max((each for each in starts if each[0] <= first), default=(0, ""))
            pragmas = re.findall(r"#pragma (?:GCC|clang) optimize.*", "\n".join(lines[:first]))
            before = "\n".join([*flags, *pragmas, *lines[max(start - 1, 0) : first]])
            exports = [name for name, used in reached.items() if not owner or owner in used]
            if state := _state(own, "\n".join(lines[first:end]), before):
                loops.append({"file": path.name, "line": first + 1, **state, "exports": exports})
    return loops


def _code(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def _by_place(said: str) -> dict[tuple[str, int], str]:
    """GCC gives its cause after its verdict, at whichever line has the obstacle."""
    found: dict[tuple[str, int], str] = {}
    missed = None
    for path, line, words in LOOP_REMARK.findall(said):
        place = missed or (Path(path).name, int(line))
        found[place] = f"{found.get(place, '')} {words}"
        missed = place if words.startswith("couldn't vectorize loop") else None
    return found


def _innermost_loops(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The slice of the lines that each takes, as its indentation shows."""
    for first, line in enumerate(lines):
        if _LOOP.search(line):
            deeper = re.compile(rf"\s{{{len(line) - len(line.lstrip()) + 1}}}|\s*(?:$|[#{{])")
            body = [*itertools.takewhile(deeper.match, lines[first + 1 :])]
            if not any(map(_LOOP.search, body)):
                yield first, first + 1 + len(body)


def _state(said: str, body: str, before: str) -> Remark | None:
    """None for one that was unrolled or is unused, or that only hands out work.

    `before` holds the flags, and its function's code up to the loop.
    """
    if _BY_HAND.search(body) or re.search(r"vector stmt|scalar_type: .*vector", said):
        return {"state": "by hand"}
    if _VECTORISED.search(said):
        # GCC says so too of a sum that it may not reorder, and so adds up element by element.
        sums = re.findall(r"\b(\w+) \+= .*\[", body)
        is_float = any(re.search(rf"\b(?:float|double) [^;(]*\b{name}\b", before) for name in sums)
        if is_float and not _REORDERS.search(before):
            return {"state": "scalar", "cause": "its sum must be added up in order"}
        return {"state": "vectorised"}
    if not re.search(r"\[|\*\s*\w+\+\+", body) or "loop nest" in said or "nested" in said:
        return None
    if _MISSED.search(said):
        cause = next((words for form, words in _CAUSES.items() if re.search(form, said)), "")
        return {"state": "scalar", "cause": cause}
    if _SWITCHED_OFF.search(before) and not said.strip():
        return {"state": "scalar", "cause": "the vectoriser is switched off"}
    return None


def _reached_by_exports(texts: Collection[str]) -> dict[str, set[str]]:
    """For each name that Python can call, the names that its code mentions, directly or not."""
    mentions: dict[str, set[str]] = {}
    for text in texts:
        # A function ends where the next begins.
        parts = _FUNCTION.split(text)
        for name, body in zip(parts[1::2], parts[2::2], strict=True):
            mentions.setdefault(name, set()).update(re.findall(r"\w+", body))
    reached: dict[str, set[str]] = {}
    for export, statement in _EXPORT.findall("\n".join(texts)):
        names, new = reached.setdefault(export, set()), set(re.findall(r"\w+", statement))
        while new:
            names |= new
            new = {each for name in new for each in mentions.get(name, ())} - names
    return reached
