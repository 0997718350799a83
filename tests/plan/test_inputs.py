import json

from tests.support import row, writes_records


def test_a_mere_mention_publishes_nothing_private(site):
    site.write(".gitignore", "*.key\nbad[\\\n")
    for name in (
        "cells/.env",
        "cells/a.key",
        "cells/data/.hidden",
        "cells/data/b.key",
        "../out.txt",
    ):
        site.write(name, "do-not-publish")
    site.write("templates/note.txt", "do-not-publish")
    site.write("cells/data/good.txt", "fine")
    (site.root / "cells/link.txt").symlink_to(site.root.parent / "out.txt")
    names = [
        ".env",
        "a.key",
        "data",
        ".",
        "..",
        "../../out.txt",
        "link.txt",
        "../templates",
        "../results",
    ]
    site.page("a", f"names = {names}")
    site.build()
    assert list(site.last("a").job.inputs) == ["cells/data/good.txt"]
    assert not site.mentions("do-not-publish")


def test_a_file_that_is_no_input_fails_with_a_hint(site):
    site.write("cells/data.txt", "1")
    site.page("a", "open('data' + '.txt')")
    site.build(status=1)
    assert 'Add `inputs = ["data.txt"]`' in site.said
    site.page("a", "open('data' + '.txt')", inputs=["data.txt"])
    assert site.build() == ["a"]


def test_an_input_that_matches_nothing_or_lies_outside_is_an_error(site):
    site.write("cells/data.txt", "1")
    site.write("../outside.txt", "1")
    site.page("a", inputs=["dtaa.txt"])
    site.page("b", inputs=["../../outside.txt"])
    assert site.build(status=1) == []
    assert (
        "cells/a.py:4: `dtaa.txt` in `inputs` matches no file. Did you mean `data.txt`?"
        in site.said
    )
    assert "is outside the project" in site.said


def test_a_private_input_is_read_and_hashed_but_never_kept(site):
    site.write("cells/w.pt", "weights-one")
    code = "import shutil; shutil.copy('w.pt', 'copy.pt'); open('w.pt', 'a').write('!')"
    site.page("a", code, private=["w.pt"])
    site.build()
    assert not site.mentions("weights-one")
    assert "`copy.pt` was withheld" in site.said
    site.write("cells/w.pt", "weights-two")
    assert site.build() == ["a"]


def test_an_input_made_private_later_leaves_the_site(site):
    site.write("cells/w.txt", "my-weights")
    site.page("a", "open('w.txt')")
    site.build()
    assert any(path.is_relative_to(site.output) for path in site.mentions("my-weights"))
    site.page("a", "open('w.txt')", private=["w.txt"])
    assert site.build() == []
    assert not any(path.is_relative_to(site.output) for path in site.mentions("my-weights"))


def test_an_ignored_module_is_an_input_but_private(site):
    site.write(".gitignore", "local.py\n")
    site.write("cells/local.py", "VALUE = 'kept-at-home'\n")
    site.page("a", "import local")
    site.build()
    assert site.last("a").job.inputs["cells/local.py"].private
    assert not site.mentions("kept-at-home")


def test_a_leftover_output_beside_the_script_is_not_taken_for_a_new_one(site):
    site.write("cells/plot.svg", "<svg/>")
    site.page("a", "name = 'plot.svg'", outputs=["plot.svg"])
    site.build(status=1)
    assert "did not write `plot.svg`" in site.said


def test_an_input_is_stored_once_and_keeps_its_mode(site):
    site.write("cells/tool.sh", "#!/bin/sh\necho from-tool\n").chmod(0o755)
    for name in "ab":
        site.page(name, "import subprocess; subprocess.run(['./tool.sh'], check=True)")
    site.build()
    assert site.file("b") == "from-tool\n"
    assert len(list((site.root / "results/inputs").iterdir())) == 1


def test_an_input_past_the_limit_is_refused_unread(site):
    with site.write("cells/huge.bin", "").open("wb") as file:
        file.truncate(5 << 30)
    site.page("a", "open('huge.bin')")
    assert site.build(status=1) == []
    assert "cells/huge.bin: It is over the limit of 4,096 MB" in site.said


def test_a_private_input_stays_off_the_site_when_its_page_breaks_or_drops_it(site):
    site.write("cells/w.txt", "my-weights")
    site.page("a", "open('w.txt')")
    site.build()
    site.page("a", "open('w.txt')", private=["w.txt"], inputs=["mistyped"])
    site.build(status=1)
    assert not any(path.is_relative_to(site.output) for path in site.mentions("my-weights"))
    site.page("a", "open('w.txt').close()", private=["w.txt"])
    site.build()
    site.page("a")
    site.build()
    assert not any(path.is_relative_to(site.output) for path in site.mentions("my-weights"))


def test_what_one_cell_calls_private_no_other_keeps_or_shows(site):
    site.write("cells/w.py", "WEIGHTS = 'my_weights'")
    site.page("a", "import w", private=["w.py"])
    site.page("b", "import w")
    site.page("skipped", "import w", platforms=["windows"])
    assert site.build() == ["a", "b"]
    assert not site.mentions("my_weights")


def test_gits_global_ignore_file_counts(site):
    site.git("init")
    site.git("config", "core.excludesFile", str(site.write("../ignore", "*.pem\n")))
    site.write("cells/mine.pem", "do-not-publish")
    site.page("a", "name = 'mine.pem'")
    site.build()
    assert not site.mentions("do-not-publish")


def test_leftovers_in_an_output_folder_rerun_nothing(site):
    code = "import os; os.makedirs('plots', exist_ok=True); open('plots/a.svg', 'w')"
    site.page("a", code, outputs=["plots"])
    site.build()
    site.write("cells/plots/a.svg", "<svg/>")
    assert site.build() == []


def test_records_left_beside_the_script_are_not_taken_for_the_runs_own(site):
    site.write("cells/results.jsonl", json.dumps(row("old")) + "\n")
    site.write("cells/notes.jsonl", "1\n")
    appends = writes_records(row("new")).replace("'w'", "'a'")
    site.page("a", f"{appends}\nopen('notes.jsonl', 'a').write('2')")
    site.build()
    assert json.loads(site.file("a", "artifacts/results.jsonl")) == row("new")
    assert site.file("a", "artifacts/notes.jsonl") == "1\n2"
