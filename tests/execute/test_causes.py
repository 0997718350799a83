"""The cause of a failure, in logs as Python, torch and uv write them."""

import pytest

from site_builder.execute.logs import step_under_way
from site_builder.execute.uv import _explain
from site_builder.support.causes import find_cause, innermost_error

RAISED = 'Traceback (most recent call last):\n  File "a.py", line 9, in <module>\n    f()\n'
SCRIPTED = """RuntimeError: The following operation failed in the TorchScript interpreter.
Traceback of TorchScript (most recent call last):
  File "a.py", line 4, in f
@torch.jit.script
def f(x):
    return x @ torch.ones(3, 3)
           ~~~~~~~~~~~~~~~~~~~ <--- HERE
RuntimeError: shapes cannot be multiplied
"""
WARNED = 'a.py:7: UserWarning: harmless\n  warnings.warn("harmless")\n'
IGNORED = """Exception ignored in: <function A.__del__ at 0x7f0b3a6e25c0>
Traceback (most recent call last):
  File "a.py", line 2, in __del__
OSError: harmless
"""


@pytest.mark.parametrize(
    ("log", "text", "line"),
    [
        (RAISED + SCRIPTED, "RuntimeError: shapes cannot be multiplied", 4),
        (RAISED + "ValueError: one\n\ntwo\n", "ValueError: one\ntwo", 9),
        (RAISED + "ValueError: one\n" + IGNORED, "ValueError: one", 9),
        (RAISED + "ValueError: one\n" + WARNED, "ValueError: one", 9),
        (f"{RAISED}KeyError: 1\nException in thread T:\n{RAISED}OSError", "KeyError: 1", 9),
        (WARNED + "No data.\n" + WARNED + IGNORED, "No data.", None),
        (WARNED, None, None),
    ],
)
def test_the_cause_is_whole_and_never_something_harmless(log, text, line):
    cause = find_cause(log.splitlines())
    assert (cause and cause.text) == text
    assert (cause.places[0].line if cause and cause.places else None) == line


def test_a_records_reason_leaves_out_torchscripts_own_traceback():
    assert innermost_error(SCRIPTED) == "RuntimeError: shapes cannot be multiplied"


def test_a_failed_install_gives_the_builds_error_and_not_its_frames():
    quoted = f"[stderr]\n{RAISED}RuntimeError: CUDA_HOME is not set\n".replace("\n", "\n     ")
    said = f"error: Failed to build `bad`\n  cause: It failed\n\n     {quoted}\nhint: Look."
    assert "Failed to build `bad`: RuntimeError: CUDA_HOME is not set. " in _explain(said)


@pytest.mark.parametrize(("end", "step"), [("", "measuring k on b"), ("Implementation: 1\n", "")])
def test_a_timeout_names_the_workload_that_was_under_way(tmp_path, end, step):
    (tmp_path / "stdout.txt").write_text(f"Now measuring k on a.\nNow measuring k on b.\n{end}")
    assert step_under_way(tmp_path) == step
