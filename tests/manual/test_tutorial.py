"""The tutorial, typed into one shell as a reader would."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.manual.reading import DOCS, fences

TUTORIAL = DOCS / "tutorial.md"


def script_of(page):
    """The shell script that follows the page, and the commands with the output that it shows."""
    lines, shown = [], []
    for name, fence in fences(page):
        if fence.info == "python":
            lines += [f"mkdir -p {Path(name).parent}", f"cat > {name} <<'END'\n{fence.content}END"]
        elif fence.info == "diff":
            old, new = (line[1:] for line in fence.content.splitlines())
            edit = (
                f"p = open({name!r}).read(); open({name!r}, 'w').write(p.replace({old!r}, {new!r}))"
            )
            lines.append(shlex.join(["python3", "-c", edit]))
        else:
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", fence.content):
                shown.append((command, output))
                # The mark between commands must leave `$?` as it was.
                lines += [f"(status=$?; printf '\\0'; exit $status); {command}"]
    return lines, shown


def opening(line):
    """Figures, verdicts and hardware differ between machines, and a line's first word does not."""
    return line.split()[0] if line.strip().isdigit() else re.sub(r"\d+", "0", line.split()[0])


@pytest.mark.torch
@pytest.mark.alone
def test_its_commands_print_what_it_shows(site):
    (*steps, _), shown = script_of(TUTORIAL)
    env = site.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{site.env['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    command = ["bash", "-c", "\n".join(["exec 2>&1", *steps])]
    said = subprocess.run(command, cwd=site.root, env=env, capture_output=True, text=True).stdout
    printed = said.split("\0")[1:]

    for (typed, expected), output in zip(shown[:-1], printed, strict=True):
        real = iter(opening(line) for line in output.splitlines() if line.strip())
        wanted = [opening(line) for line in expected.splitlines() if line.strip()]
        assert all(word in real for word in wanted), (typed, output)
        assert wanted or not output, (typed, output)
    assert re.search(r"\(all workloads\).*REGRESSION", said), said

    serve, env["PYTHONUNBUFFERED"] = shlex.split(shown[-1][0].replace("8000", "0")), "1"
    folder = site.root / "my-site"
    with subprocess.Popen(serve, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            top = re.search(r"http://\S+/", server.stdout.readline())[0]
            (table,) = json.load(urlopen(f"{top}_ops/activation.json"))["tables"]
        finally:
            server.terminate()
    assert [entry["impl"] for entry in table["entries"]] == ["in_place", "by_hand"]
