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
    r"clobbers memory|call instruction|function call": "it calls a function, or may throw",
    r"control flow": "it has a branch",
    r"reorder floating|reduction|unsupported use": "each step needs the result of the one before",
    r"alias|dependenc|array bounds": "its reads and writes may overlap",
    r"access|data.ref|gather|strided": "its elements are not adjacent, or are volatile",
    r"number of (?:loop )?iterations": "its length is not known when it starts",
    r"profitable|cost.model": "the compiler expected no gain",
}
_SWITCHED_OFF = re.compile(
    r'no-(?:tree-)?(?:loop-)?vectorize|novector|vectorize\(disable|optnone|[-"]O[01gs]\b'
)
_LOOP = re.compile(r"\b(?:for|while)\s*\(")
_BY_HAND = re.compile(r"(?i)_mm\d*_|\bv\w+q_[fsu]\d|simd::|vectorized|\bvec\w*::|lanes|loadu")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_FUNCTION = re.compile(r"(?m)^(?!TORCH_|PYBIND|namespace)\w[^;=(){}\n]*?\b(\w+)\([^;{]*\{")
_EXPORT = re.compile(r'(?:\.def\(|\.impl\(|\{)\s*"(\w+)((?s:.*?))(?=\);|METH_)')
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
        is_off = bool(_SWITCHED_OFF.search(" ".join([text, *flags])))
        functions = [(text.count("\n", 0, f.start()), f[1]) for f in _FUNCTION.finditer(text)]
        for lines, body in _innermost_loops(text):
            own = " ".join(remarks.get((path.name, line), "") for line in lines)
            owner = [name for line, name in functions if line < lines[0]][-1:]
            exports = [name for name, used in reached.items() if used.issuperset(owner)]
            if state := _state(own, body, is_off):
                loops.append({"file": path.name, "line": lines[0], **state, "exports": exports})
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


def _innermost_loops(text: str) -> Iterator[tuple[range, str]]:
    """The lines and the text of each, as its indentation shows them."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if _LOOP.search(line):
            deeper = re.compile(rf"\s{{{len(line) - len(line.lstrip()) + 1}}}|\s*(?:$|[#{{])")
            body = [line, *itertools.takewhile(deeper.match, lines[number + 1 :])]
            if not _LOOP.search("\n".join(body[1:])):
                yield range(number + 1, number + 1 + len(body)), "\n".join(body)


def _state(said: str, body: str, is_off: bool) -> Remark | None:
    """None for one that was unrolled or is unused, or that only hands out work."""
    if _VECTORISED.search(said):
        return {"state": "vectorised"}
    if _BY_HAND.search(body) or re.search(r"vector stmt|scalar_type: .*vector", said):
        return {"state": "by hand"}
    if not re.search(r"\[|\*\s*\w+\+\+", body) or "loop nest" in said or "nested" in said:
        return None
    cause = next((words for form, words in _CAUSES.items() if re.search(form, said)), "")
    if is_off and not cause:
        return {"state": "scalar", "cause": "the vectoriser is switched off"}
    return {"state": "scalar", "cause": cause} if _MISSED.search(said) else None


def _reached_by_exports(texts: Collection[str]) -> dict[str, set[str]]:
    """For each name that Python can call, the names that its code mentions, directly or not."""
    mentions: dict[str, set[str]] = {}
    for text in texts:
        # A function ends where the next begins, or where the exports do.
        parts = _FUNCTION.split(re.sub(r"(?ms)^(?:TORCH_LIB|PYBIND|.{0,9}PyMethodDef).*", "", text))
        for name, body in zip(parts[1::2], parts[2::2], strict=True):
            mentions.setdefault(name, set()).update(re.findall(r"\w+", body))
    reached: dict[str, set[str]] = {}
    for export, statement in _EXPORT.findall("\n".join(texts)):
        names, new = reached.setdefault(export, set()), set(re.findall(r"\w+", statement))
        while new:
            names |= new
            new = {each for name in new for each in mentions.get(name, ())} - names
    return reached
