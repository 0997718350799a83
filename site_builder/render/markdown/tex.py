"""TeX that MathJax takes, respelled where math-core would refuse it or drop a part in silence."""

import re

_SPELLINGS = {
    r"\\\\\*?(?:\[\s*-?[\d.]+\s*[a-z]{2}\s*\])?|\\(?:newline|cr)(?![A-Za-z])": r"\\\\ ",
    r"\\(?:tiny|scriptsize|small|normalsize|[Ll]arge|LARGE|[Hh]uge)(?![A-Za-z])": " ",
    r"\\[mh]box(?![A-Za-z])": r"\\text",
    r"\\((?:La)?TeX)(?![A-Za-z])": r"\\text{\1}",
    r"\\ref\{": r"\\eqref{",
    r"\\(begin|end)\{split\}(?:\[[tbc]\])?": r"\\\1{aligned}",
    r"\\(begin|end)\{(aligned|gathered|array)\}\[[tbc]\]": r"\\\1{\2}",
    r"\\(begin|end)\{(?:fl)?(align(?:ed)?)(?:at(\*?)\}(?:\{\d+\})?|(\*?)\})": r"\\\1{\2\3\4}",
    r"\\(begin|end)\{eqnarray(\*?)\}": r"\\\1{align\2}",
    r"\\(begin|end)\{smallmatrix\}": r"\\\1{matrix}",
    r"\\DeclareMathOperator(\*?)\s*\{?(\\[A-Za-z]+)\}?\s*(\{(?:[^{}]|\{[^{}]*\})*\})": (
        r"\\newcommand{\2}{\\operatorname\1\3}"
    ),
    # Authors define `\R` and the like, which math-core has already.
    r"\\(?:re)?newcommand\s*(\{\\[A-Za-z]+\}|\\[A-Za-z]+)": r"\\providecommand\1{}\\renewcommand\1",
}
_EQNARRAY = re.compile(r"(?s)\\begin\{eqnarray.*\\end\{eqnarray")
_TOKEN = re.compile(r"\\(?:begin|end)\{[^{}]*\}|\\[A-Za-z]+\s*|%.*|\\[\s\S]|[\s\S]")
_TEXT = re.compile(r"\\text(?:rm|bf|it|tt|sf|normal)?\s*")
_NUMBERED = re.compile(r"\\begin\{(?:equation|align|gather|multline)\*?\}")
_TAG = re.compile(r"\\(?:tag\*?|label)\s*\{[^{}]*\}")


def respell(tex: str) -> str:
    # `eqnarray` has a column for the sign, which in `align` begins the second column.
    tex = _EQNARRAY.sub(lambda found: re.sub(r"&([^&\n]{0,12})&", r"&\1 ", found[0]), tex)
    for spelling, known in _SPELLINGS.items():
        tex = re.sub(spelling, known, tex)
    tags = "" if _NUMBERED.search(tex) else "".join(_TAG.findall(tex))
    if tags:
        tex = rf"\begin{{equation}}{_TAG.sub('', tex)}" + "\n" + rf"{tags}\end{{equation}}"
    groups: list[list[str]] = [[""]]
    for token in _TOKEN.findall(tex):
        if token == "{" or token.startswith(r"\begin{"):
            groups.append([token])
        elif (token == "}" or token.startswith(r"\end{")) and len(groups) > 1:
            opening, *parts = groups.pop()
            _add_group(groups[-1], opening, parts, token)
        elif not token.startswith("%"):
            groups[-1].append(token)
    # Groups that were never closed are left for math-core to report.
    return _in_lines([part for group in groups for part in group])


def _add_group(outer: list[str], opening: str, parts: list[str], closing: str) -> None:
    body = "".join(parts)
    if opening == "{" and _TEXT.fullmatch(outer[-1]):
        body = _text(outer.pop(), body)
    elif opening == "{" and outer[-1].strip() == r"\substack":
        outer.pop()
        body = rf"\begin{{subarray}}{{c}}{body}\end{{subarray}}"
    elif opening in ("{", r"\begin{equation}", r"\begin{equation*}"):
        body = _in_lines(parts)
    outer.append(opening + body + closing)


def _in_lines(parts: list[str]) -> str:
    r"""Outside a table, math-core ignores `\\`."""
    body = "".join(parts)
    if r"\\" not in parts:
        return body
    table = "aligned" if "&" in parts else "gathered"
    lines, tags = _TAG.sub("", body), "".join(_TAG.findall(body))
    return rf"\begin{{{table}}}{lines}\end{{{table}}}{tags}"


def _text(command: str, body: str) -> str:
    """Text may hold formulas of its own, and a bare `_`."""
    parts = re.split(r"(?<!\\)\$", body)
    if len(parts) % 2 == 0:
        return f"{command}{{{body}}}"
    escaped = (re.sub(r"(?<!\\)[_&#]", r"\\\g<0>", text) for text in parts[::2])
    parts[::2] = [f"{command}{{{text}}}" for text in escaped]
    return "".join(parts)
