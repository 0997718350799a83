"""There is no GPU here: each vendor's program is a stand-in on PATH."""

import pytest

from site_builder.machine import programs
from site_builder.machine.host import Host
from tests.support import row, writes_records


def nvidia(name="NVIDIA L40S", driver="570.195.03"):
    return f"""
    case "$1" in
      --query-gpu*) echo "{name}, 46068 MiB, {driver}";;
      *) echo "| NVIDIA-SMI {driver}  Driver Version: {driver} <table> |";;
    esac"""


@pytest.fixture
def host(site, monkeypatch):
    def probe(**scripts):
        site.env["PATH"] = ""
        for name, body in scripts.items():
            site.program(name.replace("_smi", "-smi"), body)
        monkeypatch.setenv("PATH", site.env["PATH"])
        return Host()

    return probe


def test_a_benchmark_page_shows_the_vendors_report_and_a_new_driver_or_card_reruns(site):
    site.page("a", writes_records(row()))
    site.program("nvidia-smi", nvidia())
    site.build()
    assert "Driver Version: 570.195.03 &lt;table&gt;" in site.html("a")
    assert site.last("a").machine.cpu in site.file("a", "machine.txt")
    site.program("nvidia-smi", nvidia(driver="580.1"))
    assert site.status()["a"] == ("stale", "the driver changed from 570.195.03 to 580.1")
    site.program("nvidia-smi", nvidia("NVIDIA H100"))
    assert "the hardware changed" in site.status()["a"][1]
    site.build()
    assert "NVIDIA H100" in site.html("a")
    assert "NVIDIA L40S" in site.html("a")


@pytest.mark.parametrize(
    ("program", "says", "found"),
    [
        (
            "nvidia_smi",
            "| Driver Version: 570.1 |\n|   0  NVIDIA L40S      On  |",
            ("cuda", "NVIDIA L40S", "570.1"),
        ),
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
    site.program("nvidia-smi", nvidia())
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
