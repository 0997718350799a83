import shutil

from site_builder import limits
from tests.support import REPOSITORY, script

CASES = REPOSITORY / "tests/cases/pages"


def test_saved_forms_run_in_isolation_and_a_mistyped_key_breaks_only_its_page(site):
    shutil.copytree(CASES, site.root / "cells")
    site.write(
        "cells/un dossier/été #1.py",
        b"# coding: latin-1\n" + script("print('é')").encode("latin-1"),
    )
    ran = site.build(status=1)
    assert "cells/mistyped_key.py:5: Unknown setting `timout`. Did you mean `timeout`?" in site.said
    assert "Did you mean" in site.html("mistyped_key")
    assert site.file("bom_crlf") == site.file("space_after_marker") == "isolated: True True\n"
    assert site.file("un dossier/été #1") == "é\n"
    assert [name for name in ran if name.startswith("fences")] == ["fences:one", "fences:two"]
    assert site.file("terminal_output", "stderr.txt") == "Installed 3 hooks\n"
    assert "hooks" not in site.file("terminal_output", "uv.txt")
    raw = site.store.path(site.last("terminal_output"), "stdout.txt").read_bytes()
    assert raw == b"\x1b[38;5;1m<b>x</b>\x1b[0m\n  1%\r 50%\r100%\ncaf\xe9\n"


def test_a_script_with_no_header_warns_unless_it_is_used_or_hidden(site):
    site.page("a", "import used")
    for name in ("used", "forgotten", "_hidden", "_folder/b", "test_a", "a_test", "conftest"):
        site.write(f"cells/{name}.py", "x = 1\n")
    assert site.build() == ["a"]
    (warning,) = [line for line in site.said.splitlines() if line.startswith("warning")]
    assert "cells/forgotten.py" in warning
    assert "# /// script" in warning


def test_two_sources_for_one_address_are_an_error(site):
    site.page("a")
    site.write("cells/a.md", "# A\n")
    site.page("b")
    assert site.build(status=1) == ["b"]
    assert "cells/a.md: It and cells/a.py would both become a.html" in site.said


def test_unreadable_oversized_and_overnested_sources_are_refused_alone(site):
    site.page("good")
    site.write("cells/huge.py", script("#" * limits.SOURCE_BYTES))
    site.write("cells/latin.py", script("'é'").encode("latin-1"))
    site.page("d/" * 40 + "deep")
    (site.root / "cells/dangling.py").symlink_to("nowhere")
    (site.root / "cells/loop").symlink_to(".")
    (site.root / "cells/itself.py").symlink_to("itself.py")
    (site.root / "cells/knot").symlink_to("knot")
    assert site.build(status=1) == ["good"]
    assert "cells/huge.py: It is over the limit of 2 MB" in site.said
    assert "cells/latin.py:4: It is not valid UTF-8. Save it as UTF-8." in site.said
    assert "nested over the limit of 32" in site.said
    assert "cells/dangling.py: It cannot be read" in site.said


def test_a_page_is_read_again_when_a_setting_or_a_neighbour_of_its_script_changes(site):
    site.write("cells/index.md", "Words")
    site.write("pyproject.toml", '[tool.site-builder]\ntitle = "Former name"')
    site.write("cells/book.md", "```python script=parts/use.py\n```\n")
    site.write("cells/parts/use.py", script(needs=["make.py"]))
    site.build("--no-run", status=1)
    site.write("pyproject.toml", '[tool.site-builder]\ntitle = "Present name"')
    site.page("parts/make")
    site.build("--no-run")
    assert "Former name" not in site.html("index")
