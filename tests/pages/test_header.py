import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from site_builder.errors import SourceError
from site_builder.pages.header import read_header
from site_builder.pages.script import code_alone, read_script
from site_builder.support.text import decode
from site_builder.support.toml_tables import parse_toml
from tests.support import script

CLEAN = script("print('é')", ["six>=1"], doc="Title\n\nProse.\n", timeout=5)


def page_of(data):
    return read_script(decode(data, "cells/a.py"), "a", "cells/a.py")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("# /// script", "# /// script \t").replace("# ///\n", "# ///  \n").encode(),
        b"#!/usr/bin/env -S uv run\n" + CLEAN.encode(),
        b"# -*- coding: latin-1 -*-\n" + CLEAN.encode("latin-1"),
        b"\n\n" + CLEAN.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved):
    page, clean = page_of(saved), page_of(CLEAN.encode())
    assert (page.title, page.prose.strip()) == ("Title", "Prose.")
    assert page.cells[0].header == clean.cells[0].header
    assert page.cells[0].header.dependencies == ("six>=1",)
    assert code_alone(page.cells[0]) == "print('é')"


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("#///script\n# ///\n", 1, "Write `# /// script`"),
        ("# // script\n# ///\n", 1, "Write `# /// script`"),
        ("\n  # /// Script\n# ///\n", 2, "Write `# /// script`"),
        ("# /// script\n# dependencies = []\nprint()\n", 1, "never closed"),
        ("# /// script\n# dependencies = []\n\n# ///\n", 1, "blank ones too"),
        ("# /// script\n#dependencies = []\n# ///\n", 2, "`#` and a space"),
        ("# /// script\n# dependencies = []\n#///\n", 3, "`#` and a space"),
        ("# /// script\n# ///\nx = 1\n# /// script\n# ///\n", 4, "second header"),
        ("# /// script\n#\n# dependencies = [“six”]\n# ///\n", 3, "straight quotes"),
        ("# /// script\n# dependences = []\n# ///\n", 2, "Did you mean `dependencies`?"),
        ("# /// script\n# timeout = 5\n# ///\n", 2, "under `[tool.site-builder]`"),
        ("# /// script\n# dependencies = 'six'\n# ///\n", 2, "not a list"),
        ("# /// script\n# dependencies = [\n# 'torch=2',\n# ]\n# ///\n", 3, "not a requirement"),
        ("# /// script\n# requires-python = '3.10'\n# ///\n", 2, '">=3.10"'),
        ("# /// script\n# [tool.site_builder]\n# ///\n", 2, "`[tool.site-builder]`"),
        ("# /// script\n# tool = 1\n# ///\n", 2, "not a table"),
        ("# /// script\n# [tool.uv]\n# sources = 3\n# ///\n", 2, "tool.uv.sources"),
        (script(timout=5), 4, "Did you mean `timeout`?"),
        (script(timeout="5"), 4, "Bad value for `timeout`"),
        (script(timeout=0), 4, "Bad value for `timeout`"),
        (script(devices=["cdua"]), 4, "Did you mean `cuda`?"),
        (script(inputs=["/etc/hosts"]), 4, "not a relative path"),
        ("# /// script\n# x = " + "[" * 5000 + "]" * 5000 + "\n# ///\n", 2, "nested too deeply"),
    ],
)
def test_a_faulty_header_names_its_line_and_a_remedy(code, line, words):
    with pytest.raises(SourceError) as caught:
        read_header(code, "cells/a.py")
    assert str(caught.value).startswith(f"cells/a.py:{line}: ")
    assert words in str(caught.value)


def test_one_string_serves_as_a_list_and_platforms_have_one_spelling():
    settings = read_header(script(platforms="macOS", devices="CUDA"), "a.py").settings
    assert (settings.platforms, settings.devices) == (("darwin",), ("cuda",))


def test_a_marker_inside_a_toml_string_does_not_close_the_header():
    code = '# /// script\n# [tool.site-builder]\n# source = """\n# ///\n# """\n# ///\n'
    assert read_header(code, "a.py").settings.source == "///\n"


def test_a_script_with_a_syntax_error_keeps_its_title():
    assert page_of(script("def (", doc="Kept").encode()).title == "Kept"


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("ReLU with `torch.relu` and `where`", "ReLU with torch.relu and where"),
        ("a*b*c of <T> in __call__, and a lone `", "a*b*c of <T> in __call__, and a lone `"),
    ],
)
def test_a_title_is_plain_text_without_the_marks_of_code(line, title):
    assert page_of(script("pass", doc=line).encode()).title == title


def test_the_docstring_is_code_when_the_script_reads_it():
    first, second = (page_of(script("print(__doc__)", doc=doc).encode()) for doc in "AB")
    assert code_alone(first.cells[0]) != code_alone(second.cells[0])


PIECES = st.sampled_from(
    [
        *("# /// script", "# ///", "#", "", "#///", "x = 1", '"""', "# [tool.site-builder]"),
        *("# dependencies = [", "# ]", '# "six",', "# timeout = nan", "# [tool]", "# [[tool]]"),
        *("# [tool.uv]", "# uv = 2020-01-01", "# index = [1]", "# requires-python = 3", "\f", "'"),
    ]
)


@given(st.lists(PIECES | st.text(max_size=8), max_size=12), st.binary(max_size=3))
def test_any_file_gives_a_page_a_module_or_our_own_error(lines, noise):
    data = "\n".join(["# /// script", *lines, "# ///", *lines]).encode() + noise
    try:
        page = page_of(data)
    except SourceError as error:
        assert error.problem.path == "cells/a.py"
        assert error.problem.remedy
    else:
        assert page.title


@given(
    st.lists(st.from_regex(r"[a-z]{1,6}(==[0-9])?", fullmatch=True), max_size=4),
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\x7f"))),
    st.sampled_from(["\n", "\r\n", " \n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_written_header_reads_back(dependencies, authors, newline, encoding):
    lines = [
        "# /// script",
        f"# dependencies = {json.dumps(dependencies)}",
        "#",
        "# [tool.site-builder]",
        f"# authors = {json.dumps(authors, ensure_ascii=False)}",
        "# ///",
    ]
    header = page_of(newline.join(lines).encode(encoding)).cells[0].header
    assert header.dependencies == tuple(dependencies)
    assert header.settings.authors == tuple(authors)


@pytest.mark.parametrize("part", ["a", '"a b"', "'a'", " a "])
def test_a_key_of_30_000_parts_is_refused_before_it_is_parsed(part):
    with pytest.raises(SourceError, match="nested too deeply"):
        parse_toml(".".join([part] * 30_000) + " = 1", "a.toml")
    assert len(parse_toml(f"sizes = {[0.5] * 30_000}", "a.toml")["sizes"]) == 30_000
