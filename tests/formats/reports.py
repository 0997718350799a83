"""Small reports in the formats of Google Benchmark, pytest-benchmark, nvbench and Liger."""

LIGER = """\
kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,x_value,\
y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,liger_version
gate,liger,full,speed,ms,T,tokens,1024,0.5,0.25,0.75,CONFIG,NVIDIA X200,2026-01-02 03:04:05,1.2.3
gate,torch,full,speed,ms,T,tokens,1024,1.5,1.25,1.75,CONFIG,NVIDIA X200,2026-01-02 03:04:06,1.2.3
gate,torch,full,speed,ms,T,tokens,2048,nan,nan,nan,CONFIG,NVIDIA X200,2026-01-02 03:04:06,1.2.3
gate,liger,forward,speed,ms,T,tokens,1024,0.125,0.1,0.2,CONFIG,NVIDIA X200,2026-01-02 03:04:07,1.2.3
gate,liger,full,memory,MB,T,tokens,1024,2.5,2.5,2.5,CONFIG,NVIDIA X200,2026-01-02 03:04:08,1.2.3
gate,liger,full,memory,MB,T,tokens,4096,8,8,8,CONFIG,NVIDIA X200,2026-01-02 03:04:08,1.2.3
""".replace("CONFIG", '"{""H"": 8, ""dtype"": ""torch.bfloat16""}"')


def repetition(name, time, **more):
    usual = {"run_name": name, "run_type": "iteration", "iterations": 1000, "time_unit": "us"}
    return {"name": name, "real_time": time, "cpu_time": 1.0, **usual, **more}


def aggregate(name, kind, time):
    own = {"name": f"{name}_{kind}", "run_type": "aggregate", "aggregate_name": kind}
    return repetition(name, time, repetitions=3, iterations=3) | own


def google(*rows, date="2026-01-02T03:04:05+01:00", host="a-private-host", **more):
    context = {"date": date, "host_name": host, "executable": "./build/copies", "num_cpus": 4}
    return {"context": context | more, "benchmarks": list(rows or [repetition("copy/64", 2)])}


def pytest_report(median=0.002):
    stats = {"min": 0.001, "max": 0.004, "mean": 0.0025, "median": median, "rounds": 40}
    tests = [("test_sum[8]", "sums"), ("test_loop[8]", "sums"), ("test_alone", None)]
    benchmarks = [
        {"name": name, "fullname": f"tests/test_it.py::{name}", "group": group, "stats": stats}
        for name, group in tests
    ]
    return {"machine_info": {"node": "box"}, "benchmarks": benchmarks, "datetime": "2026-01-02"}


def pytest_run(*tests, date="2026-01-02"):
    """Each is a full name, its milliseconds, and any other fields."""

    def benchmark(fullname, ms, more=None):
        stats = dict.fromkeys(("min", "max", "mean", "median"), ms / 1000) | {"rounds": 40}
        name = fullname.partition("::")[2]
        return {"name": name, "fullname": fullname, "stats": stats, **(more or {})}

    benchmarks = [benchmark(*test) for test in tests]
    return {"machine_info": {"node": "box"}, "benchmarks": benchmarks, "datetime": date}


def state(ms, device=0, source="cold/time/gpu"):
    data = [{"name": "value", "type": "float64", "value": str(ms / 1000)}]
    summaries = [{"tag": f"nv/{source}/mean", "data": data}]
    return {"name": f"Device={device}", "device": device, "summaries": summaries}


def nvbench_run(program, *benchmarks):
    """Each is a name, then its states. The two cards are of one model."""
    return {
        "meta": {"argv": [f"bin/{program}", "--json"], "version": {"nvbench": {}}},
        "devices": [{"id": number, "name": "NVIDIA X200"} for number in (0, 1)],
        "benchmarks": [{"name": name, "states": states} for name, *states in benchmarks],
    }


def nvbench(mean="0.002", device=0):
    def summary(tag, hint, kind, value):
        return {"tag": tag, "hint": hint, "data": [{"name": "value", "type": kind, "value": value}]}

    summaries = [
        summary("nv/cold/sample_size", "sample_size", "int64", "100"),
        summary("nv/cold/time/cpu/mean", "duration", "float64", "0.003"),
        summary("nv/cold/time/gpu/mean", "duration", "float64", mean),
        summary("nv/cold/time/gpu/stdev/relative", "percentage", "float64", "0.01"),
        summary("nv/cold/bw/global/bytes_per_second", "byte_rate", "float64", "8e10"),
    ]
    axes = [{"name": "N", "type": "int64", "value": "64"}]
    states = [
        {"name": "Device=0 N=2^6", "device": device, "axis_values": axes, "summaries": summaries},
        {"name": "Device=0 N=1", "device": 0, "is_skipped": True, "skip_reason": "Too small."},
    ]
    return {
        "meta": {"version": {"nvbench": {}}},
        "devices": [{"id": 0, "name": "NVIDIA X200"}],
        "benchmarks": [{"name": "copy", "states": states}],
    }
