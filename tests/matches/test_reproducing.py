"""A reader repeats the match that gave a page its figures."""

import pytest

from tests.matches.cells import harness_cell, matches
from tests.support import Sandbox

pytestmark = pytest.mark.torch


def test_the_pages_figure_is_repeated_and_its_match_travels_with_the_run(
    site, tmp_path, shared_cache
):
    # Its runs are alike on both sides, so only the matches can tell the two apart.
    harness_cell(
        site, "mine", 'benchmark("mine", sleeps(int(os.environ["MS"]) if IN_MATCH else 4))'
    )
    site.env["MS"] = "2"
    site.build()
    reader = Sandbox(tmp_path / "reader", shared_cache)
    page = site.output / "mine.html"
    reader.env["MS"] = "6"
    assert "from single runs" in reader.run("reproduce", page, "--yes", "--no-match")
    assert matches(reader) == []
    assert "Verdict: disagrees" in reader.run("reproduce", page, "--yes", status=1)
    reader.env["MS"] = "2"
    said = reader.run("reproduce", page, "--yes")
    assert "from the publisher's newest match" in said
    assert "Verdict: agrees" in said
    site.run("import", reader.root / "results")
    assert site.build() == []
    site.run("prune", "--keep", "1")
    assert site.build() == []
    assert len(matches(site)) == 3
    html = page.read_text()
    assert (html.count("The repeat agrees"), html.count("The repeat disagrees")) == (2, 1)
