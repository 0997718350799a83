from tests.support import row, writes_records

MAKES = "import os; open('n.txt', 'w').write(os.environ.get('N', '1'))"
READS = "import os; print(open(os.environ['SITE_BUILDER_NEEDS'] + '/z/make/make/n.txt').read())"


def test_a_dependant_runs_after_its_need_and_again_only_for_other_artifacts(site):
    site.page("z/make", MAKES)
    site.page("read", READS, needs=["z/make.py"])
    assert site.status()["read"] == ("stale", "it needs z/make, which is out of date")
    assert site.build("read") == ["z/make", "read"]
    assert site.build("--rerun", "z") == ["z/make"]
    assert site.build() == []
    site.env["N"] = "2"
    site.build("--rerun", "z")
    assert "no longer current" in site.html("read")
    assert site.status()["read"] == ("stale", "the artifacts of z/make:make changed")
    assert site.build() == ["read"]
    assert site.file("read") == "2\n"


def test_dependants_of_a_failed_broken_or_skipped_cell_say_why(site):
    site.page("fails", "1 / 0")
    site.page("broken", timout=1)
    site.page("absent", platforms=["windows"])
    for name in ("fails", "broken", "absent"):
        site.page(f"after_{name}", needs=[f"{name}.py"])
    site.page("last", needs=["after_fails.py"])
    assert site.build(status=1) == ["fails"]
    assert "It needs fails, which failed." in site.html("after_fails")
    assert "It needs broken, which could not run." in site.html("after_broken")
    assert "It needs after_fails, which could not run." in site.html("last")
    assert site.build("after_absent") == []
    assert "It needs absent, which was skipped." in site.said


def test_an_unknown_need_and_a_cycle_are_named(site):
    site.page("a", needs=["b.py"])
    site.page("b", needs=["a.py"])
    site.page("c", needs=["god.py"])
    site.page("d", needs=["good"])
    site.page("good")
    assert site.build(status=1) == ["good"]
    assert "`needs` makes a cycle: a → b → a." in site.said
    assert (
        "cells/c.py:4: `needs` names `god.py`, which is not a page. Did you mean `good.py`?"
        in site.said
    )
    assert "is not a cell of cells/d.py. Did you mean `good.py`?" in site.said


def test_uvnotes_variables_lead_to_the_needed_artifacts(site):
    site.write("cells/my-page.md", f"```python id=make-it\n{MAKES}\n```\n")
    code = """
import json, os
print(os.environ["UVNOTE_INPUTS"], os.listdir(os.environ["UVNOTE_INPUT_MAKE_IT"]))
listing = json.load(open(os.environ["UVNOTE_FILE_MY_PAGE"]))
print(listing == {"make-it": os.environ["UVNOTE_FILE_MY_PAGE_MAKE_IT"]})
"""
    site.page("use", code, needs=["my-page.md:make-it"])
    site.build()
    assert site.file("use") == "UVNOTE_INPUT_MAKE_IT ['n.txt']\nTrue\n"


def test_a_result_made_from_another_machines_outdated_one_is_outdated_too(site):
    site.page("data", MAKES)
    site.page("gpu", MAKES, needs=["data.py"], devices=["cuda"])
    site.page("plot", needs=["gpu.py"])
    site.cards("Far GPU")
    site.build("gpu")
    site.program("nvidia-smi", "exit 1")
    assert site.build() == ["data", "plot"]
    assert "no longer current" not in site.html("plot")
    site.page("data", MAKES.replace("'1'", "'2'"))
    site.build()
    assert "no longer current" in site.html("plot")


def test_a_dependant_follows_the_last_round_of_its_need(site):
    site.page("bench", f"{writes_records(row())}\nimport os; open('r', 'wb').write(os.urandom(9))")
    site.page("plot", needs=["bench.py"])
    assert site.build("--rounds", 2) == ["bench", "bench", "plot"]
    assert site.build("--rounds", 2) == []
    assert site.build("--rounds", 3) == ["bench", "plot"]
