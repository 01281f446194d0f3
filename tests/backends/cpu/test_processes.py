"""Forks, signals, exits and limits, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys

import pytest

import anydml as dml
from anydml.backends.cpu import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, threading, time, numpy as np, anydml as dml

def product(size, threads=2):
    x, y = np.ones((size, size), np.float32), np.zeros((size, size), np.float32)
    op = dml.Device(threads=threads).compile(dml.ops.Gemm.describe(*[dml.TensorDesc("float32", x.shape)] * 2)[0])
    return op.bind(ATensor=x, BTensor=x, OutputTensor=y), y

def for_ever(run):
    while True:
        run()

def status(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
"""


def run_script(script):
    result = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def test_a_forked_child_has_workers_of_its_own():
    run_script("""
run, y = product(300)
run()
if not os.fork():
    y[:] = 0
    run()
    os._exit(int(status("Threads") < 2 or (y != 300).any()))
assert os.wait()[1] == 0
""")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_fork_in_the_middle_of_a_dispatch(threads):
    run_script(f"""
run, y = product(400, {threads})
threading.Thread(target=for_ever, args=[run], daemon=True).start()
for _ in range(10):
    time.sleep(0.003)
    if not os.fork():
        signal.alarm(30)
        y[:] = 0
        run()
        os._exit(int((y != 400).any()))
    assert os.wait()[1] == 0
""")


def test_an_exit_in_the_middle_of_dispatches():
    result = run_script("""
for size in 1500, 200, 20:
    threading.Thread(target=for_ever, args=[product(size)[0]], daemon=True).start()
time.sleep(0.05)
""")
    assert not result.stderr


def test_an_interrupt_comes_after_a_whole_dispatch_and_harms_no_later_one():
    run_script("""
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
run, y = product(500)
for _ in range(3):
    y[:] = 0
    try:
        run()
        threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
        for_ever(run)
    except KeyboardInterrupt:
        assert (y == 500).all()
""")


def test_ctrl_c_ends_the_command_within_a_dispatch(tmp_path):
    """The product would take many minutes."""
    a, b, y = (
        dml.TensorDesc("float32", s, t) for s, t in [((1, 2**31), (0, 0)), ((2**31, 4096), (0, 0)), ((1, 4096), None)]
    )
    desc = dml.ops.Gemm(ATensor=a, BTensor=b, OutputTensor=y, TransA="none", TransB="none", Alpha=1, Beta=0)
    resource = {"initialValuesDataType": "FLOAT32", "initialValues": {"value": 1, "valueCount": 4096}}
    dispatch = {
        "type": "dispatch",
        "dispatchable": "d",
        "bindings": {"ATensor": "x", "BTensor": "x", "OutputTensor": "y"},
    }
    model = {
        "resources": {"x": resource, "y": resource},
        "dispatchables": {"d": desc.to_json()},
        "commands": [dispatch],
    }
    (path := tmp_path / "model.json").write_text(json.dumps(model))
    start = "import signal, anydml.cli; signal.signal(signal.SIGINT, signal.default_int_handler); anydml.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", start, "run", path, "--print_commands"], stdout=subprocess.PIPE
    ) as child:
        try:
            assert any(b"StartCmd" in line for line in child.stdout)
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == -signal.SIGINT
        finally:
            child.kill()


def test_idle_workers_sleep():
    run_script("""
before = set(os.listdir("/proc/self/task"))
product(300, threads=4)[0]()
workers = set(os.listdir("/proc/self/task")) - before
def states():
    return [open(f"/proc/self/task/{worker}/status").read() for worker in workers]
while not all("(sleeping)" in state for state in states()):
    time.sleep(0.01)
def switches():
    return [state.split("voluntary_ctxt_switches", 1)[1] for state in states()]
first = switches()
time.sleep(0.2)
assert len(workers) == 3 and switches() == first
""")


def test_all_devices_share_one_set_of_workers():
    run_script("""
before = status("Threads")
products = [product(300, threads) for threads in (2, 8, 3, 7, 4, 6, 5)]
for run, y in products * 20:
    y[:] = 0
    run()
    assert (y == 300).all()
assert status("Threads") == before + 7
""")


def test_workers_may_be_added_during_dispatches():
    run_script("""
def check(threads):
    run, y = product(200, threads)
    for _ in range(200):
        y[:] = 0
        run()
        assert (y == 200).all()
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as callers:
    list(callers.map(check, range(2, 12)))
""")


def test_a_child_runs_the_modules_plans_and_the_functions_on_one_set_of_workers():
    """PyTorch's team of threads, which the module used before the fork, would never answer after it."""
    run_script("""
import torch, anydml.torch
torch.set_num_threads(4)
x, layer, (run, y) = torch.full([1 + (1 << 23)], -2.0), anydml.torch.LeakyReLU(0.5), product(300, 3)
layer(x)
if not os.fork():
    signal.alarm(30)
    run()
    are_right = (layer(x).numpy() == -1).all() and (layer(x[1:]).numpy() == -1).all() and (y == 300).all()
    os._exit(int(not are_right or status("Threads") != 4))
assert os.wait()[1] == 0
""")


@pytest.mark.parametrize("linker", ["", "jit._has_jitlink = lambda target: False"], ids=["this system's", "Windows'"])
def test_compiling_beside_a_large_array(linker, tmp_path, monkeypatch):
    """Each closed page leaves a gap that takes one section of a kernel, and the next lands beyond the array."""
    monkeypatch.setenv("ANYDML_CACHE_DIR", str(tmp_path))
    run_script(f"""
import mmap
from anydml.backends.cpu import jit
{linker}
dml.activation_relu(np.ones(8, "f"))
pages = [mmap.mmap(-1, 4096) for _ in range(3000)]
large = mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, prot=0)
for i in range(20):
    pages[100 + 10 * i].close()
    assert np.allclose(dml.activation_elu(-np.ones(64, "f"), alpha=0.3 + i), (0.3 + i) * np.expm1(-1))
    assert np.allclose(dml.element_wise_sin(np.ones(64 - i, "f8" if i % 2 else "f4")), np.sin(1))
""")


def test_the_affinity_mask_limits_the_threads():
    run_script("""
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
run, y = product(300, threads=8)
run()
assert dml.Device().threads == 1 and (y == 300).all()
""")


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/hidden", {"cpu.max": "max 100000"}, 16),
        (
            "2:cpu,cpuacct:/a:b\n1:pids:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_so_does_a_quota(tmp_path, monkeypatch, groups, files, threads):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "ALL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert cores.available_threads() == threads


def test_dispatches_leak_nothing():
    run_script("""
import gc, sys
x, t = np.ones((4, 300), np.float32), dml.TensorDesc("float32", (4, 300))
op = dml.Device(threads=2).compile(dml.ops.ActivationSoftmax1(InputTensor=t, OutputTensor=t, Axes=[1]))
run, y = product(64)
def work(count):
    for number in range(count):
        run(), dml.activation_leaky_relu(x)
        if number % 20 == 0:
            op.bind(InputTensor=x, OutputTensor=op(InputTensor=x)["OutputTensor"])()
    gc.collect()  # or the count would depend on when the collector last came by
    return status("VmRSS"), sys.getallocatedblocks(), sys.getrefcount(x)
before, after = work(5000), work(100_000)
assert after[0] - before[0] < 500 and after[1] - before[1] < 500 and after[2] == before[2], (before, after)
""")


def test_compiles_stay_bounded():
    """Kernels that no one uses are unmapped, here after fewer than usual."""
    run_script("""
from anydml.backends.cpu import jit
from anydml.runtime import plan_cache
jit.MAX_LOADED = jit.LIBRARIES_PER_LINKER = 10
plan_cache.MAX_BYTES = 300_000
def work(alphas):
    for alpha in alphas:
        dml.activation_leaky_relu(np.float32([-1]), alpha=alpha)
    return status("VmRSS"), len(open("/proc/self/maps").readlines())
before, after = work(range(50)), work(range(50, 250))
assert after[0] - before[0] < 1200 and after[1] - before[1] < 50, (before, after)
""")


def test_a_failed_allocation_is_a_memory_error():
    run_script("""
import resource
x, device = np.broadcast_to(np.float32(1), (1 << 15, 1 << 15)), dml.Device(threads=2)
wide = dml.Graph().input("x", dml.TensorDesc("float32", x.shape, (0, 0)))
summed = device.compile(wide.graph, outputs={"y": dml.reduce(dml.cumulative_summation(wide, axis=0), function="sum")})
weights = dml.ops.Gemm.describe(dml.TensorDesc("float32", (8, 1 << 15)), wide.tensor)[0]
resource.setrlimit(resource.RLIMIT_AS, [1024 * status("VmSize") + (1 << 30)] * 2)
for attempt in (
    lambda: dml.activation_relu(x),
    lambda: summed(x=x),
    lambda: summed.bind(x=x, y=np.zeros(1, np.float32)),
    lambda: device.compile(weights, constants={"BTensor": x}),
):
    try:
        attempt()
    except MemoryError:
        continue
    raise AssertionError
assert dml.activation_relu(np.float32([-1, 2])).tolist() == [0, 2]
""")


def test_a_binding_outlives_all_that_made_it():
    """Arrays of this size go back to the system, so a stale address would stop the process."""
    run_script("""
import gc, mmap
from anydml.backends.cpu import jit
def bound():
    x = dml.Graph().input("x", dml.TensorDesc("float32", (1 << 14, 64)))
    shares = dml.activation_softmax1(x @ np.ones((64, 64), np.float32))
    op = dml.Device(threads=2).compile(x.graph, outputs={"y": shares})
    return op.bind(x=memoryview(mmap.mmap(-1, 1 << 22)), y=y)
y = np.zeros((1 << 14, 64), np.float32)
run = bound()
jit._loaded.clear(), gc.collect()
run()
assert (y == 1 / 64).all()
""")
