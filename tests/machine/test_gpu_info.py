"""There is no GPU here: each vendor's program is a stand-in on PATH, and NVML is simulated."""

import re

import pytest

from site_builder.execute.machine import host as host_module
from site_builder.execute.machine import programs
from site_builder.execute.machine.host import Host
from site_builder.model.machine import Gpu
from tests.factories import GPU, record
from tests.render.gallery import Studio
from tests.simulated_nvml import Card
from tests.support import REPOSITORY, row, writes_records


@pytest.fixture
def host(site, monkeypatch):
    def probe(*cards, **scripts):
        site.env["PATH"] = ""
        if cards:
            site.cards(*cards)
            monkeypatch.setenv("PYTHONPATH", site.env["PYTHONPATH"])
        for name, body in scripts.items():
            site.program(name.replace("_smi", "-smi"), body)
        monkeypatch.setenv("PATH", site.env["PATH"])
        return Host()

    return probe


def test_a_benchmark_page_shows_the_vendors_report_and_a_new_driver_or_card_reruns(site):
    site.page("a", writes_records(row()))
    site.cards("NVIDIA L40S")
    site.build()
    assert "Driver Version: 570.195.03 &lt;table&gt;" in site.html("a")
    assert site.last("a").machine.cpu in site.file("a", "machine.txt")
    site.cards("NVIDIA L40S", driver="580.1")
    assert site.status()["a"] == ("stale", "the driver changed from 570.195.03 to 580.1")
    site.cards("NVIDIA H100")
    assert "the hardware changed" in site.status()["a"][1]
    site.build()
    assert "NVIDIA H100" in site.html("a")
    assert "NVIDIA L40S" in site.html("a")


@pytest.mark.parametrize(
    ("program", "says", "found"),
    [
        ("nvidia_smi", "| A report, where NVML cannot be loaded |", ("cuda", "NVIDIA GPU", "")),
        (
            "amd_smi",
            "GPU: 0\n ASIC:\n  MARKET_NAME: AMD Instinct MI300X\n"
            " DRIVER:\n  NAME: amdgpu\n  VERSION: 6.10.5",
            ("rocm", "AMD Instinct MI300X", "6.10.5"),
        ),
        (
            "rocm_smi",
            "Driver version: 6.8.5\nGPU[0]\t\t: Card Series: \t\tAMD Instinct MI250X",
            ("rocm", "AMD Instinct MI250X", "6.8.5"),
        ),
        (
            "xpu_smi",
            "| 0 | Device Name: Intel(R) Arc(TM) B580  |\n|   | Driver Version: 1.6 |",
            ("xpu", "Intel(R) Arc(TM) B580", "1.6"),
        ),
    ],
)
def test_each_vendors_program_names_its_card(host, program, says, found):
    probed = host(**{program: f"echo '{says}'"})
    (gpu,) = probed.machine.gpus
    assert (gpu.backend, gpu.name, probed.machine.driver) == found
    assert probed.report().startswith(says)


def test_macos_names_its_chip(host):
    says = "echo '  Chipset Model: Apple M2\n  Total Number of Cores: 10'"
    assert host(system_profiler=says).machine.gpus[0].name == "Apple M2 (10 GPU cores)"


def test_a_mac_with_another_makers_card_has_no_mps(host):
    assert host(system_profiler="echo '  Chipset Model: Intel Iris'").machine.devices == {"cpu"}


def test_what_nvml_cannot_read_or_open_is_left_out(host):
    machine = host(Card("Another job's", allowed=False), Card("NVIDIA GB10", mib=None)).machine
    assert (machine.gpus, machine.driver) == ((Gpu("cuda", "NVIDIA GB10"),), "570.195.03")


@pytest.mark.parametrize(
    ("visible", "is_seen"),
    [("", False), ("-1", False), ("NoDevFiles", False), ("1,0", True), ("MIG-4f1c", True)],
)
def test_a_card_may_be_hidden(host, monkeypatch, visible, is_seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert ("cuda" in host("Card A", "Card B").machine.devices) == is_seen


PROCESSES = """\
|  GPU   GI   CI              PID   Type   Process name                        GPU Memory |
|    0   N/A  N/A          424242      C   /home/other/unreleased/train.py       70120MiB |
|    1    3    0           515151    M+C   ...other/bin/python | tee               512MiB |
|    1      616161      G   /usr/lib/other/Xorg                              N/A      |
"""


def test_other_users_programs_are_published_as_a_count_and_their_memory(site):
    shows = "import subprocess; subprocess.run('nvidia-smi')"
    site.page("a", f"{writes_records(row())}\n{shows}")
    site.cards("NVIDIA L40S", report=PROCESSES)
    site.build()
    for name in ("machine.txt", "stdout.txt"):
        stored = site.file("a", name)
        assert stored.count("a process") == 3
        assert re.findall(r"\d+MiB", stored) == ["70120MiB", "512MiB"]
        assert not re.search("other|424242|515151|616161", stored)


def test_those_that_an_earlier_release_stored_are_not_published_either(tmp_path, site):
    studio, listed = Studio(tmp_path), PROCESSES.encode()
    files = {"machine.txt": listed, "stdout.txt": listed}
    studio.add("op/a", [record(gpu="G")], machine=GPU, files=files)
    studio.write()
    published = {path: path.read_bytes() for path in studio.output.rglob("*.*") if path.is_file()}
    assert sum(b"70120MiB" in each for each in published.values()) >= 4
    assert [path for path, each in published.items() if re.search(b"424242|train.py", each)] == []
    assert "1 new run" in site.run("import", studio.output, "--results", "other")
    assert "1 already in the store" in site.run("import", studio.output)


def amd_section(index, name, chip, size):
    return f"""GPU: {index}
    ASIC:
        MARKET_NAME: {name}
        DEVICE_ID: 0x7001
        ASIC_SERIAL: 0xC0FFEE
        TARGET_GRAPHICS_VERSION: {chip}
    DRIVER:
        NAME: amdgpu
        VERSION: 6.16.6
        OS_KERNEL_VERSION: 6.8.0
    VRAM:
        TYPE: HBM
        SIZE: {size}
"""


def test_amd_cards_without_a_name_of_their_own_are_told_apart(host):
    cards = [
        ("AMD Instinct MI300X", "gfx942", "196592 MB"),
        ("AMD Radeon Graphics", "gfx1151", "512 MB"),
        ("N/A", "N/A", "N/A"),
    ]
    says = "".join(amd_section(index, *card) for index, card in enumerate(cards))
    machine = host(amd_smi=f"echo '{says}'").machine
    assert machine.driver == "6.16.6"
    assert [(gpu.name, gpu.memory) for gpu in machine.gpus] == [
        ("AMD Instinct MI300X", "196592 MB"),
        ("AMD Radeon Graphics (gfx1151)", "512 MB"),
        ("AMD GPU (0x7001)", ""),
    ]


def test_rocm_smi_keeps_an_unnamed_card_beside_a_named_one(host):
    says = (
        "GPU[0]\t: Card Series: \tN/A\nGPU[0]\t: Card Model: \t0x7001\n"
        "GPU[0]\t: GFX Version: \tgfx950\nGPU[1]\t: Card series: \tRadeon RX 7900 XT"
    )
    names = [gpu.name for gpu in host(rocm_smi=f"echo '{says}'").machine.gpus]
    assert names == ["AMD GPU (gfx950)", "Radeon RX 7900 XT"]


@pytest.mark.parametrize(
    ("program", "says"),
    [
        ("amd_smi", amd_section(0, "Card A", "gfx942", "1 MB")),
        ("system_profiler", " Chipset Model: Apple Card A\n   Display Serial Number: C0FFEE"),
    ],
    ids=["card", "display"],
)
def test_a_report_holds_no_serial_number(host, monkeypatch, program, says):
    probed = host(**{program: f"echo '{says}'"})
    first = probed.report()
    monkeypatch.setattr("site_builder.execute.machine.host._REPORT_SECONDS", -1)
    for report in (first, probed.report()):
        assert "Card A" in report
        assert "C0FFEE" not in report


def test_a_missing_or_failing_program_leaves_the_cpu_and_the_reason(host):
    assert "nvidia-smi was not found" in host().report()
    failing = host(nvidia_smi="echo 'Driver/library version mismatch'; exit 18")
    assert failing.machine.devices == {"cpu"}
    assert "failed with status 18: Driver/library version mismatch" in failing.report()
    assert failing.machine.cpu in failing.report()
    assert host(amd_smi="echo 'MARKET_NAME: MI300X'").machine.devices == {"cpu", "rocm"}


def test_a_hanging_program_is_given_up(host, monkeypatch):
    monkeypatch.setattr(programs.ask, "__defaults__", (0.5, None))
    assert "nvidia-smi gave no answer in 0.5 s" in host(nvidia_smi="/bin/sleep 600").report()


def test_devices_and_platforms_skip_before_anything_is_installed(site):
    show = "import os; print(os.environ.get('KERNELS_BENCHMARK_DEVICE'))"
    site.cards("NVIDIA L40S")
    site.page("amd", dependencies=["six==0.0.0.1"], devices=["rocm"])
    site.page("windows", platforms=["windows"])
    for name, devices in {
        "any": [],
        "both": ["cpu", "cuda"],
        "cpu": ["cpu"],
        "gpu": ["cuda"],
    }.items():
        site.page(name, show, devices=devices)
    assert site.build() == ["any", "both", "cpu", "gpu"]
    assert [site.file(name).strip() for name in ("any", "both", "cpu")] == ["None", "cuda", "cpu"]
    assert "It needs a rocm device" in site.html("amd")
    assert site.build("--device", "cuda:1") == ["any", "both", "gpu"]
    assert site.file("any") == "cuda:1\n"
    site.env["CUDA_VISIBLE_DEVICES"] = ""
    assert site.status()["gpu"][0] == "skipped"


def test_a_mig_slice_is_another_machine_than_its_card_or_another_slice(host):
    cuts = [(), ("1g.5gb",), ("3g.20gb",), ("3g.20gb", "1g.5gb")]
    machines = [host(Card("NVIDIA A100", mib=46068, slices=[*each])).machine for each in cuts]
    assert machines[0].gpus == (Gpu("cuda", "NVIDIA A100", "46068 MiB"),)
    assert machines[1].gpus == (Gpu("cuda", "NVIDIA A100 MIG 1g.5gb"),)
    assert len({machine.hardware for machine in machines}) == 4


@pytest.mark.parametrize(
    ("membership", "files", "found"),
    [
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        ("0::/pod/box", {"pod/cpu.max": "25000 100000", "pod/box/cpu.max": "max 100000"}, 0.25),
        (
            "4:cpu,cpuacct:/docker/1\n3:memory:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
        ("0::/", {"cpu.max": "900000000 100000"}, 0),
    ],
)
def test_a_cpu_quota_makes_another_machine(host, tmp_path, monkeypatch, membership, files, found):
    """The control groups are files of the test's own."""
    monkeypatch.setattr(host_module, "GROUPS", tmp_path / "groups")
    monkeypatch.setattr(host_module, "MEMBERSHIP", tmp_path / "membership")
    whole = host().machine
    host_module.MEMBERSHIP.write_text(membership)
    for name, text in files.items():
        (host_module.GROUPS / name).parent.mkdir(parents=True, exist_ok=True)
        (host_module.GROUPS / name).write_text(text + "\n")
    machine = host().machine
    assert machine.quota == found
    assert (machine.hardware != whole.hardware) == ("quota" in machine.label) == bool(found)


@pytest.mark.parametrize("option", ["--device", "--torch-backend"])
def test_a_run_that_is_held_to_the_cpu_is_not_filed_under_the_card(site, option):
    code = writes_records(row()) + "\nimport os; print(os.environ['KERNELS_BENCHMARK_DEVICE'])"
    site.page("a", code, dependencies=["six"])
    site.cards("NVIDIA L40S")
    site.build(option, "cpu")
    run = site.last("a")
    assert site.file("a", "stdout.txt").split()[-1] == "cpu"
    assert "L40S" not in run.place
    assert f'<p class="line"><strong>{run.place}</strong>' in site.html("a")


def test_no_advice_names_a_build_that_torch_has_dropped(site):
    advice = site.run("build", "--help") + site.run("build", "--torch-backend", "cuda", status=2)
    advice += "".join(path.read_text() for path in (REPOSITORY / "docs").glob("*.md"))
    assert set(re.findall(r"\bcu\d{3}\b", advice)) == {"cu126", "cu130"}
