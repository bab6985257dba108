"""Scheduling by CPUs, memory and GPUs."""

import os
import pty
import re

import pytest
from harness import wait_until
from kfp import dsl
from kfp.dsl import OutputPath
from stage import (
    adjusted,
    await_message,
    chain,
    crash,
    is_alive,
    kill_launcher_above,
    step,
    with_gpus,
)

TELL_GPUS = 'note gpus "$CUDA_VISIBLE_DEVICES"'
LISTING = """\
0, GPU-aaaa1111, 15360, Tesla T4
1, GPU-bbbb2222, 40960, NVIDIA A100-SXM4-40GB
2, GPU-cccc3333, 81920, NVIDIA A100 80GB PCIe
3, GPU-dddd4444, 16384, Tesla V100-SXM2-16GB
4, GPU-eeee5555, 23034, NVIDIA L4
5, GPU-ffff6666, 81559, NVIDIA H100 80GB HBM3
"""


def holder(name, gpus=0, model="nvidia.com/gpu", cpus=None, memory=None):
    component = step(name, f"{TELL_GPUS}; hold")
    if gpus:
        component = with_gpus(component, gpus, model)
    if cpus:
        component = adjusted(component, lambda task: task.set_cpu_request(cpus))
    if memory:
        component = adjusted(component, lambda task: task.set_memory_request(memory))
    return component


def together(*components):
    @dsl.pipeline(name="together")
    def pipeline():
        for component in components:
            component()

    return pipeline


def start_alone(cogway, name, **request):
    """Starts a run of one step, from a file that no other run overwrites."""
    return cogway.start_run(cogway.compile(chain(holder(name, **request)), f"{name}.yaml"))


def install_nvidia_smi(cogway, script=f"cat <<END\n{LISTING}END"):
    program = cogway.write("bin/nvidia-smi", f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    cogway.env["PATH"] = f"{program.parent}:{cogway.env['PATH']}"
    cogway.env.pop("CUDA_VISIBLE_DEVICES", None)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"cpus": "2500m"}, "waiting for 2.5 CPUs"),
        ({"memory": "5Gi"}, "of memory"),
        ({"gpus": 2, "model": "NVIDIA_TESLA_A100"}, "waiting for 2 A100 GPUs"),
    ],
    ids=["cpus", "memory", "gpus"],
)
def test_a_step_waits_for_what_another_holds_and_says_so(cogway, stage, asked, reason):
    stage.configure(resources={"cpus": 4, "memory": "8Gi", "gpus": ["A100:3"]})
    driver = cogway.start_run(together(holder("first", **asked), holder("second", **asked)))
    stage.await_start("first")
    assert reason in stage.await_waiting("second")
    assert reason in cogway("show", "last").stdout
    await_message(driver, "waiting   second")
    assert stage.starts == {"first": 1}
    stage.release("first", "second")
    assert driver.wait().step("second")["detail"] == ""


def test_the_live_view_says_what_a_step_waits_for(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    window, terminal = pty.openpty()
    pipeline = together(holder("first", 1), holder("second", 1))
    cogway.start_run(pipeline, stderr=terminal, env={"TERM": "xterm", "CI": None})
    os.close(terminal)
    os.set_blocking(window, False)
    shown = bytearray()
    with open(window, "rb", buffering=0) as screen:

        def says_it():
            shown.extend(screen.read() or b"")
            return re.search(rb"second .* waiting for 1 GPU", shown)

        wait_until(says_it, "the reason on the screen")


def test_a_limit_stands_for_a_missing_request(cogway, stage):
    stage.configure(resources={"cpus": 4})
    limited = adjusted(holder("second"), lambda task: task.set_cpu_limit("2"))
    cogway.start_run(together(holder("first", cpus="3"), limited))
    assert stage.await_waiting("second") == "waiting for 2 CPUs"


def test_steps_that_run_together_get_gpus_of_their_own(cogway, stage):
    stage.configure(resources={"gpus": ["A100:4"]})
    steps = {"one": 1, "pair": 2, "other": 1, "none": 0}
    pipeline = together(*(holder(name, count) for name, count in steps.items()))
    cogway.start_run(pipeline, env={"CUDA_VISIBLE_DEVICES": None})
    given = {name: stage.await_note(name, "gpus").replace(",", " ").split() for name in steps}
    assert {name: len(ids) for name, ids in given.items()} == steps
    assert sorted(gpu for ids in given.values() for gpu in ids) == ["0", "1", "2", "3"]
    assert cogway.show("last", "pair").json["history"][0]["gpus"] == given["pair"]


def test_a_variable_from_the_user_reaches_only_steps_that_ask_for_no_gpu(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    stage.release_all()
    cogway.run(together(holder("asks", 1), holder("plain")), "--env", "CUDA_VISIBLE_DEVICES=9")
    assert (stage.notes("asks", "gpus"), stage.notes("plain", "gpus")) == (["0"], ["9"])


def test_gpu_steps_are_not_limited_to_the_number_of_cores(cogway, stage):
    stage.configure(resources={"gpus": ["H100:8"]})
    cogway.command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *cogway.command]
    names = [f"train{n}" for n in range(8)]
    cogway.start_run(together(*(holder(name, 1) for name in names)))
    assert len({stage.await_note(name, "gpus") for name in names}) == 8


def test_a_gpu_does_not_idle_because_other_steps_fill_the_cores(cogway, stage):
    stage.configure(resources={"gpus": ["H100"]})
    cogway.command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *cogway.command]
    cogway.start_run(together(*(holder(f"clean{n}") for n in range(6)), holder("train", 1)))
    assert stage.await_note("train", "gpus") == "0"


def test_the_job_limit_covers_gpu_steps_too(cogway, stage):
    stage.configure(resources={"gpus": ["T4:2"]})
    driver = cogway.start_run(together(holder("first", 1), holder("second", 1)), "-j", 1)
    stage.await_start("first")
    assert cogway.show().states.get("second", "PENDING") == "PENDING"
    stage.release_all()
    driver.wait()


def test_concurrent_processes_share_out_the_gpus(cogway, stage):
    stage.configure(resources={"gpus": ["A100:2"]})
    first, second = start_alone(cogway, "first", gpus=1), start_alone(cogway, "second", gpus=1)
    given = {name: stage.await_note(name, "gpus") for name in ("first", "second")}
    assert sorted(given.values()) == ["0", "1"]
    third = start_alone(cogway, "third", gpus=1)
    assert stage.await_waiting("third") == "waiting for 1 GPU"
    stage.release("second")
    assert stage.await_note("third", "gpus") == given["second"]
    stage.release_all()
    for driver in (first, second, third):
        driver.wait()


def test_small_steps_do_not_starve_a_large_one_but_unrelated_steps_pass_it(cogway, stage):
    stage.configure(resources={"cpus": 4, "gpus": ["A100:4", "T4"]})
    start_alone(cogway, "early", gpus=1, model="A100")
    stage.await_start("early")
    start_alone(cogway, "large", gpus=4, model="A100")
    stage.await_waiting("large")
    start_alone(cogway, "small", gpus=1, model="A100")
    stage.await_waiting("small")
    cogway.start_run(together(holder("cpu", cpus="1"), holder("other", 1, "T4")))
    stage.await_start("cpu")
    stage.await_start("other")

    stage.release("early")
    assert stage.await_note("large", "gpus") == "0,1,2,3"
    assert "small" not in stage.starts
    stage.release("large")
    stage.await_start("small")


def test_a_step_that_any_gpu_suits_leaves_the_rare_model_to_one_that_needs_it(cogway, stage):
    stage.configure(resources={"gpus": ["A100-40GB", "T4-16GB"]})
    cogway.start_run(together(holder("any", 1), holder("picky", 1, "A100")))
    assert stage.await_note("any", "gpus") == "1"
    assert stage.await_note("picky", "gpus") == "0"


def test_a_step_keeps_its_gpu_without_its_driver_until_it_ends(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    driver = start_alone(cogway, "orphan", gpus=1)
    orphan = stage.await_start("orphan")
    crash(driver)
    start_alone(cogway, "next", gpus=1)
    stage.await_waiting("next")
    stage.release("orphan")
    stage.await_start("next")
    assert not is_alive(orphan)


def test_an_adopted_step_keeps_its_gpu_from_the_rest_of_its_run(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    driver = cogway.start_run(together(holder("first", 1), holder("second", 1)))
    stage.await_start("first")
    crash(driver)
    resumed = cogway.start("resume", "last")
    await_message(resumed, "adopted")
    assert cogway.show().states == {"first": "RUNNING", "second": "PENDING"}
    stage.release_all()
    resumed.wait()
    assert stage.starts == {"first": 1, "second": 1}


def test_no_orphan_keeps_a_gpu_when_driver_and_launcher_are_both_killed(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    driver = start_alone(cogway, "orphan", gpus=1)
    orphan = stage.await_start("orphan")
    crash(driver)
    kill_launcher_above(orphan)
    start_alone(cogway, "next", gpus=1)
    stage.await_start("next")
    assert not is_alive(orphan)


@pytest.mark.parametrize("ending", ["crash", "cancel"])
def test_a_waiting_step_gives_up_its_place_when_its_run_stops(cogway, stage, ending):
    stage.configure(resources={"gpus": ["T4:2"]})
    start_alone(cogway, "early", gpus=1)
    stage.await_start("early")
    large = start_alone(cogway, "large", gpus=2)
    stage.await_waiting("large")
    large_run = cogway.show().run_id
    start_alone(cogway, "small", gpus=1)
    stage.await_waiting("small")
    if ending == "crash":
        crash(large)
    else:
        cogway("cancel", large_run)
    assert stage.await_note("small", "gpus") == "1"


def test_a_step_that_waits_for_its_retry_holds_no_gpu(cogway, stage):
    stage.configure(resources={"gpus": ["T4"]})
    failing = with_gpus(step("failing", "exit 1"), 1)
    failing = adjusted(failing, lambda task: task.set_retry(1, backoff_duration="1h"))
    await_message(cogway.start_run(chain(failing)), "retrying")
    start_alone(cogway, "next", gpus=1)
    assert stage.await_note("next", "gpus") == "0"


def test_each_name_of_a_gpu_finds_the_device_that_nvidia_smi_lists(cogway, stage):
    install_nvidia_smi(cogway)
    devices = {
        "nvidia.com/gpu": {"0", "1", "2", "3", "4", "5"},
        "NVIDIA_TESLA_T4": {"0"},
        "nvidia-tesla-t4": {"0"},
        "NVIDIA_TESLA_A100": {"1", "2"},
        "nvidia-tesla-a100": {"1", "2"},
        "A100": {"1", "2"},
        "NVIDIA_A100_80GB": {"2"},
        "nvidia-a100-80gb": {"2"},
        "A100-80GB": {"2"},
        "nvidia-tesla-v100": {"3"},
        "NVIDIA_L4": {"4"},
        "NVIDIA_H100_80GB": {"5"},
    }
    stage.release_all()
    cogway.run(chain(*(holder(f"s{n}", 1, model) for n, model in enumerate(devices))))
    for n, (model, allowed) in enumerate(devices.items()):
        assert stage.await_note(f"s{n}", "gpus") in allowed, model


@pytest.mark.parametrize("visible", ["1,3", "GPU-bbbb,GPU-dddd4444"])
def test_only_the_gpus_that_the_caller_sees_are_shared_out(cogway, stage, visible):
    install_nvidia_smi(cogway)
    cogway.env["CUDA_VISIBLE_DEVICES"] = visible
    stage.release_all()
    cogway.run(chain(holder("pair", 2)))
    assert stage.notes("pair", "gpus") == ["1,3"]
    [error] = cogway.run(chain(holder("four", 4)), status=2).errors
    assert "1 A100-40GB GPU and 1 V100-16GB GPU" in error["message"]


def test_declared_gpus_replace_the_detected_ones(cogway, stage):
    install_nvidia_smi(cogway)
    stage.configure(resources={"gpus": []})
    [error] = cogway.run(chain(holder("train", 1)), status=2).errors
    assert "no GPU" in error["message"]


def test_a_refusal_says_why_nvidia_smi_found_nothing(cogway, stage):
    install_nvidia_smi(cogway, "echo 'NVML: Driver/library version mismatch'; exit 18")
    assert "version mismatch" in cogway.run(chain(holder("train", 1)), status=2).stderr


def test_all_requests_that_can_never_fit_are_refused_before_anything_starts(cogway, stage):
    stage.configure(resources={"cpus": 4, "memory": "8Gi", "gpus": ["A100-40GB:2"]})
    pipeline = chain(
        holder("fits"),
        holder("cpus", cpus="64"),
        holder("memory", memory="1Ti"),
        holder("count", 8, "NVIDIA_TESLA_A100"),
        holder("model", 1, "NVIDIA_H100_80GB"),
        holder("size", 1, "NVIDIA_A100_80GB"),
    )
    errors = {error["step"]: error for error in cogway.run(pipeline, status=2).errors}
    assert set(errors) == {"cpus", "memory", "count", "model", "size"}
    assert all(e["kind"] == "environment" and "--fit" in e["message"] for e in errors.values())
    assert "8 A100 GPUs, but this machine has 2 A100-40GB GPUs" in errors["count"]["message"]
    assert (stage.starts, cogway.runs()) == ({}, [])


@pytest.mark.parametrize(
    ("gpus", "shrunk", "devices"),
    [([], "", ""), (["T4:2"], "2 GPUs", "0,1"), (["T4:2", "A100"], "1 A100 GPU", "2")],
    ids=["none", "another-model", "fewer"],
)
def test_fit_shrinks_a_request_to_this_machine_and_says_how(cogway, stage, gpus, shrunk, devices):
    stage.configure(resources={"cpus": 4, "memory": "8Gi", "gpus": gpus})
    stage.release_all()
    train = holder("train", 8, "NVIDIA_TESLA_A100", cpus="96", memory="680G")
    [line] = [n for n in cogway.run(chain(train), "--fit").stderr.splitlines() if "--fit" in n]
    asked, given = line.split(" to ")
    assert "96 CPUs" in asked
    assert "8 A100 GPUs" in asked
    assert "4 CPUs" in given
    assert given.endswith(shrunk or "of memory")
    assert stage.notes("train", "gpus") == [devices]


def test_a_computed_request_is_checked_when_it_is_known(cogway, stage):
    stage.configure(resources={"cpus": 4})
    size = step("size", 'printf 64 >"$cpus"', cpus=OutputPath(str))

    @dsl.pipeline
    def sized():
        step("train")().set_cpu_limit(size().output)

    failed = cogway.run(sized, status=1)
    assert "64 CPUs, but this machine has 4 CPUs" in failed.step("train")["detail"]
    assert "from 64 CPUs to 4 CPUs" in cogway("resume", "last", "--fit").stderr
    assert stage.starts == {"size": 1, "train": 1}


@pytest.mark.parametrize(
    ("resources", "complaint"),
    [
        ({"gpus": ["A100:many"]}, "A100:8"),
        ({"cpus": 0}, "not an amount"),
        ({"memory": "lots"}, "not an amount"),
        ({"gpu": 1}, "gpus"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_place(cogway, stage, resources, complaint):
    stage.configure(resources=resources)
    [error] = cogway.run(chain(holder("train")), status=2).errors
    assert "cogway.yaml" in error["message"]
    assert complaint in error["message"]
