"""A real failure's page opens with its cause, linked to the log and to the source."""

import shutil
from urllib.parse import unquote

import pytest
from selectolax.lexbor import LexborHTMLParser

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not on PATH")

CALLS_CPP = """
import ctypes, pathlib, subprocess
source = pathlib.Path(__file__).with_name("kernel.cpp")
subprocess.run(["g++", "-shared", "-fPIC", source, "-o", "kernel.so"], check=True)
ctypes.CDLL("./kernel.so").kernel()
"""
CALL = 'ctypes.CDLL("./kernel.so").kernel()'


def banner(site, slug):
    """Its text, and the text of each line to which it links."""
    page = LexborHTMLParser(site.html(slug))
    notice = page.css_first(".notice")
    anchors = [unquote(link.attributes["href"]) for link in notice.css(".links a")]
    return notice.text(), [page.css_first(f'[id="{each[1:]}"]').text() for each in anchors]


@pytest.mark.parametrize(
    ("body", "cause", "logged", "source"),
    [
        ("  expo(1);", "was not declared", "error: ", "  expo(1);"),
        ('  throw std::range_error("no tile");', "std::range_error: no tile", "what():", CALL),
        ("  *(volatile int*)0 = 1;", "Segmentation fault", "Fatal Python error", CALL),
        ("  assert(1 > 2);", "Assertion `1 > 2' failed", "kernel.cpp:4", "  assert(1 > 2);"),
    ],
    ids=["compile error", "uncaught exception", "segfault", "assertion"],
)
def test_a_fault_in_cpp(site, body, cause, logged, source):
    includes = "#include <cassert>\n#include <stdexcept>"
    site.write("cells/kernel.cpp", f'{includes}\nextern "C" void kernel() {{\n{body}\n}}\n')
    site.page("a", CALLS_CPP, inputs=["kernel.cpp"])
    site.build(status=1)
    text, (log_line, source_line) = banner(site, "a")
    assert cause in text and cause in site.said
    assert logged in log_line
    assert source_line == source


def test_an_exception_after_much_noise_and_a_survived_compile_error(site):
    code = """
        import json, sys
        print("probe.cpp:1:1: error: survived", *range(9000), sep="\\n", file=sys.stderr)
        json.loads("{")
    """
    site.page("a", code)
    site.build(status=1)
    text, (log_line, source_line) = banner(site, "a")
    assert "JSONDecodeError" in text and "survived" not in text
    assert log_line.startswith("json.decoder.JSONDecodeError")
    assert source_line == 'json.loads("{")'
