"""Liger's and Triton's CSV, as they write it and as spreadsheets save it."""

import csv
import io
import json
import re
from datetime import datetime

import pytest

from site_builder.formats.importers.artifacts import records_in
from tests.formats.reports import LIGER

LATE = LIGER.replace("2026-01-02", "2026-01-23").replace(",1.5,", ",1.125,")
TRITON = "M,N,Triton (UNIT),Torch (jit) (UNIT)\n8.000000,1024.000000,0.500000,1.250000\n"
TRITON += "8.000000,4096.000000,2.000000,\n"


def saved(text, date="%Y-%m-%d %H:%M:%S", marks=",.", delimiter=",", encoding="utf-8"):
    """`marks` are for thousands and for decimals."""

    def cell(text):
        if text.replace(".", "", 1).isdigit():
            return f"{float(text):,g}".translate(str.maketrans(",.", marks))
        return f"{datetime.fromisoformat(text):{date}}" if text.startswith("2026") else text

    rows = [list(map(cell, row)) for row in csv.reader(io.StringIO(text))]
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([["Größen", ""], [], *rows])
    return table.getvalue().encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        saved(LATE, "%-m/%-d/%Y %-H:%M"),
        saved(LATE, "%-m/%-d/%y %-I:%M:%S %p", encoding="utf-8-sig"),
        saved(LATE, "%d.%m.%Y %H:%M", ".,", ";", "cp1252"),
        saved(LATE, "%d/%m/%Y %H:%M", "\xa0,", ";", "cp1252"),
        saved(LATE, "%Y/%-m/%-d %-H:%M", delimiter="\t", encoding="utf-16"),
        saved(LATE, "%d-%b-%Y %H:%M"),
        LATE.replace("0.125,", "0.12500001,"),
        LATE.replace("kernel_name", "Kernel_Name"),
        re.sub("2026-01-23 [0-9:]+", "46045.12784", LATE),
        LATE + LATE,
        LATE.replace("1024", "１０２４", 1).replace(",liger,", ",ｌｉｇｅｒ,", 1),
    ],
    ids=range(11),
)
def test_a_liger_csv_gives_the_same_however_it_was_saved(desk, other, content):
    desk.take("all.csv", LATE)
    before = desk.files()
    assert " 0 new runs" in desk.take("again.CSV", content)
    assert desk.files() == before
    other.take("again.csv", content)
    ours, theirs = (
        sorted(
            (r["impl"], r["workload"], r["latency_ms"][:5], r["date"][:16]) for r in each.table()
        )
        for each in (desk, other)
    )
    assert ours == theirs


def test_other_rows_decide_whether_the_day_comes_first(desk):
    text = LIGER.replace("2026-01-02 03:04:08", "13/2/2026 3:04").replace("2026-01-02", "1/2/2026")
    desk.take("all.csv", text)
    assert {record.ts[:10] for record in desk.records()} == {"2026-02-01", "2026-02-13"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LIGER.replace("2026-01-02", "1/2/2026"), ":2: Bad record: `timestamp` is '1/2/2026 03"),
        (LIGER.replace("2026-01-02 03:04:05", "04:05.0"), "'04:05.0' is not a time"),
        (LIGER.replace(",1.5,", ",15.243.199,"), ":3: Bad record: `y_value_50` is '15.243.199'"),
        (LIGER.replace(",1.5,", ',"1,5",').replace("4096", "4.096"), "'4.096', which may have"),
        ('N,a (ms)\n8,"1,024"\n', "'1,024', which may have a thousands separator"),
        ("N,a (ms),b (ms)\n8,1,fast\n", "`b (ms)` is 'fast'"),
        ("N,a (ms),b (ms)\n8,1\n16,1,2", ":2: Bad record: it has fewer cells"),
        ("N,Triton,Torch\n8,1,2\n", "end each provider's heading with its unit"),
        ("N,mean (ms),std (ms)\n8,1,2\n", "no results in a known format"),
        ("file,size (MB)\na,1\n", "no results in a known format"),
    ],
    ids=range(10),
)
def test_what_could_mean_two_things_is_refused(desk, content, message):
    assert message in desk.refusal(desk.write("t.csv", content))


def test_joined_liger_files_are_a_history_and_no_average(desk):
    later = LIGER.replace("01-02", "01-03").replace(",0.5,", ",4.5,").replace(",2.5,", ",5,", 1)
    desk.take("all.csv", later + LIGER)
    (row,) = [
        r
        for r in desk.table()
        if (r["impl"], r["pass"], r["status"]) == ("liger", "full", "passed")
    ]
    assert (row["latency_ms"], row["ci95_low_ms"], row["peak_bytes"]) == ("4.5", "", str(5 * 2**20))
    desk.run("build", "--no-run")


def test_memory_rows_that_were_added_later_are_shown(desk):
    times = "".join(line for line in LIGER.splitlines(keepends=True) if ",memory," not in line)
    whole = "".join(LIGER.splitlines(keepends=True)[:-1])
    for text in (times, whole, times):
        desk.take("all.csv", text)
    assert [row["peak_bytes"] for row in desk.table() if row["peak_bytes"]] == [str(5 * 2**19)]
    assert len(desk.runs()) == 2


@pytest.mark.parametrize(("unit", "scale"), [("ms", 1), ("Time (µs)", 1e-3), ("s/iter", 1e3)])
def test_tritons_providers_are_rivals(desk, unit, scale):
    text = TRITON.replace("UNIT", unit)
    desk.take("softmax.csv", text)
    assert " 0 new runs" in desk.take("copy.csv", saved(text, marks=".,", delimiter=";"))
    desk.run("build", "--no-run")
    (table,) = json.loads((desk.root / "output/_ops/softmax.json").read_text())["tables"]
    assert [entry["impl"] for entry in table["entries"]] == ["Triton", "Torch (jit)"]
    first = table["entries"][0]["workloads"][0]
    assert (first["name"], first["time_ms"]) == ("M=8 N=1024", {"value": 0.5 * scale, "ci95": None})
    assert {row["statistic"] for row in desk.table()} == {"time", ""}


@pytest.mark.parametrize("unit", ["GB/s", "TFLOPS", "tokens per second", "Speedup (ms / ms)"])
def test_a_rate_is_never_taken_for_a_time(desk, unit):
    desk.take("softmax.csv", TRITON.replace("UNIT", unit))
    assert not any(record.lat_ms for record in desk.records())
    assert sorted(r.counters[unit] for r in desk.records() if r.counters) == [0.5, 1.25, 2]
    desk.run("build", "--no-run")
    page = (desk.root / "output/_ops/softmax.html").read_text()
    assert f"1.25 {unit}, not timed" in page and "nothing here was timed" in page


def test_a_cells_table_is_tritons_only_beside_its_page(tmp_path):
    table = tmp_path / "softmax.csv"
    table.write_text(TRITON.replace("UNIT", "ms"))
    (tmp_path / "results.html").write_text("<p>A page of the cell's own")
    assert records_in(table, table.name, "cell") == []
    (tmp_path / "results.html").write_text('<html><body>\n<image src="softmax.png"/>')
    assert len(records_in(table, table.name, "cell")) == 4
