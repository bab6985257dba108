"""What a step has in its container: data, owners, limits, volumes and secrets."""

import os
import shutil
import tempfile
from pathlib import Path
from secrets import token_hex

import kfp
import pytest
from harness import BINARY, Cogway, shell, wait_until
from kfp import dsl, kubernetes
from kfp.dsl import Dataset, Input, Metrics, Output, OutputPath
from stage import adjusted, chain, command_lines_with, files_with, step, with_gpus

NOBODY = 65534
MEBIBYTE = 1 << 20


def run(cogway, pipeline, *arguments, **options):
    return cogway.run(pipeline, *arguments, runtime=None, **options)


def owners(folder):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in [folder, *folder.rglob("*")]}


def test_artifacts_pass_between_containers_and_an_input_is_changed_only_in_its_own(cogway, stage):
    make = step("make", 'mkdir "$data"; echo rows >"$data/file"', data=Output[Dataset])
    show = 'cat "$data/file" "$extra" >"$text"'
    ports = {"data": Input[Dataset], "extra": Input[Dataset], "text": OutputPath(str)}
    change = step("change", f'echo more >>"$data/file"; echo more >>"$extra"; {show}', **ports)
    imported = cogway.write("imported", "mine\n")

    @dsl.pipeline
    def passing():
        inputs = {"data": make().output, "extra": dsl.importer(str(imported), Dataset).output}
        step("read", show, **ports)(**inputs).after(change(**inputs))

    result = run(cogway, passing)
    assert result.step("change")["outputs"] == {"text": "rows\nmore\nmine\n"}
    assert result.step("read")["outputs"] == {"text": "rows\nmine\n"}
    assert imported.read_text() == "mine\n"


def test_a_python_component_runs_in_its_image(cogway, stage, engine):
    packages = Path(kfp.__file__).parents[1]
    arguments = [f"--volume={packages}:/packages:ro"]
    stage.configure(containers={"engine": engine.name, "arguments": arguments})

    @dsl.component(base_image="python:3.11", install_kfp_package=False)
    def score(metrics: Output[Metrics]) -> int:
        import os

        metrics.log_metric("accuracy", 0.5)
        return len(os.listdir("/packages"))

    options = ["--image", f"python={engine.image}", "--env", "PYTHONPATH=/packages"]
    outputs = cogway.run(score, *options, runtime="container").outputs
    assert outputs["Output"] == len(os.listdir(packages))
    assert outputs["metrics"]["metadata"]["accuracy"] == 0.5


WRITE_PRIVATELY = 'mkdir -m 700 "$data" && id -u >"$data/user" && chmod 600 "$data/user"'


def test_a_step_runs_as_its_user_and_its_outputs_go_to_the_caller(cogway, stage, engine):
    image = engine.derive("localhost/testbed/user:1", "USER daemon")

    @dsl.pipeline
    def users():
        step("image", WRITE_PRIVATELY, image=image, data=Output[Dataset])()
        chosen = step("chosen", WRITE_PRIVATELY, data=Output[Dataset])()
        kubernetes.set_security_context(chosen, run_as_user=1234, run_as_group=99)

    result = run(cogway, users)
    for name, user in [("image", "1"), ("chosen", "1234")]:
        data = Path(result.step(name)["outputs"]["data"]["uri"])
        assert (data / "user").read_text().strip() == user
        assert owners(data) == {(os.getuid(), os.getgid())}


def test_what_root_writes_in_docker_goes_to_an_ordinary_caller(docker):
    group = os.stat(docker.variables["DOCKER_HOST"].removeprefix("unix://")).st_gid
    script = f'{WRITE_PRIVATELY}; mkdir -m 700 "$COGWAY_CHECKPOINT_DIR/a"; [ $COGWAY_ATTEMPT = 2 ]'
    write = shell("write", script, docker.image, data=Output[Dataset])
    read = shell("read", 'touch "$data/new"', docker.image, data=Input[Dataset])

    @dsl.pipeline
    def as_root():
        read(data=write().set_retry(1, backoff_duration="0s").output)

    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        cogway = Cogway(Path(folder))
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups={group}"]
        cogway.command = [*drop, shutil.copy(BINARY, folder)]
        cogway.env |= docker.variables | {"HOME": folder}
        cogway.write("cogway.yaml", "containers: {engine: docker}")
        result = run(cogway, as_root)
        assert Path(result.step("write")["outputs"]["data"]["uri"], "user").read_text() == "0\n"
        assert owners(cogway.home) == {(NOBODY, NOBODY)}


def test_cpu_memory_and_shared_memory_limits_are_in_force(cogway, stage):
    script = """
        cd /sys/fs/cgroup
        note cpu $(cat cpu.max || cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)
        note memory $(cat memory.max || cat memory/memory.limit_in_bytes)
        note shm $(df --output=size --block-size=1 /dev/shm | tail -n 1)
    """

    @dsl.pipeline
    def limited():
        task = step("train", script)().set_cpu_limit("500m").set_memory_limit("256Mi")
        kubernetes.empty_dir_mount(task, "shm", "/dev/shm", medium="Memory", size_limit="200Mi")

    run(cogway, limited)
    assert stage.notes("train", "cpu") == ["50000 100000"]
    assert stage.notes("train", "memory") == [str(256 * MEBIBYTE)]
    assert stage.notes("train", "shm") == [str(200 * MEBIBYTE)]


def test_failures_in_a_container_are_named(cogway, stage):
    @dsl.pipeline
    def failures():
        step("greedy", """exec python3 -c 'b"x" * (1 << 30)'""")().set_memory_limit("64Mi")
        step("segfault", "ulimit -c 0; kill -SEGV $$")()
        step("plain", "exit 3")()

    result = run(cogway, failures, status=1)
    assert result.step("greedy")["detail"].startswith("out of memory")
    assert result.step("segfault")["detail"].startswith("killed by signal SIGSEGV")
    assert result.step("plain")["detail"] == "exit status 3"


def test_declared_gpus_are_named_in_the_container(cogway, stage):
    stage.configure(resources={"gpus": ["T4", "A100:2"]})
    run(cogway, chain(with_gpus(step("train", "note gpus $CUDA_VISIBLE_DEVICES"), 2, "A100")))
    assert stage.notes("train", "gpus") == ["1,2"]


@pytest.mark.skipif(shutil.which("nvidia-ctk") is not None, reason="the toolkit is installed")
def test_a_gpu_that_the_engine_cannot_hand_in_is_explained(cogway, stage):
    program = cogway.write("bin/nvidia-smi", "#!/bin/sh\necho 0, GPU-aaaa, 15360, Tesla T4\n")
    program.chmod(0o755)
    env = {"PATH": f"{program.parent}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None}
    result = run(cogway, chain(with_gpus(step("train"), 1)), env=env, status=None)
    assert result.status in (1, 2)
    assert "NVIDIA Container Toolkit" in result.stderr
    assert stage.starts == {}


def test_volumes_are_mounted_in_the_container(cogway, stage):
    rows = cogway.write("a folder, with a comma/rows", "rows ")
    stage.configure(
        kubernetes={"claims": {"data": str(rows.parent)}, "config_maps": {"m": {"batch": 32}}}
    )
    script = """
        set -e; cat /data/rows /config/batch >/scratch/both; cp /scratch/both /data/copy
        ! touch /config/new
    """

    @dsl.pipeline
    def mounts():
        task = step("train", script)()
        kubernetes.mount_pvc(task, "data", "/data")
        kubernetes.use_config_map_as_volume(task, "m", "/config")
        kubernetes.empty_dir_mount(task, "scratch", "/scratch")

    run(cogway, mounts)
    assert (rows.parent / "copy").read_text() == "rows 32"


def test_secrets_reach_the_container_and_nothing_that_the_engine_keeps(cogway, stage, engine):
    variable, mounted, unnamed = (token_hex(12) for _ in range(3))
    stage.configure(kubernetes={"secrets": {"hub": {"key": {"env": "MOUNTED"}}}})
    script = "note sees $TOKEN $(cat /hub/key) $UNNAMED; echo $TOKEN $(cat /hub/key); hold"
    train = adjusted(
        step("train", script), lambda task: kubernetes.use_secret_as_volume(task, "hub", "/hub")
    )
    env = {"TOKEN": variable, "MOUNTED": mounted, "UNNAMED": unnamed}
    driver = cogway.start_run(chain(train), "--secret", "TOKEN", runtime=None, env=env)
    assert stage.await_note("train", "sees") == f"{variable} {mounted}"
    assert wait_until(lambda: cogway.logs("train"), "the log") == "*** ***\n"

    [container] = engine.containers()
    described = engine.inspect(container)
    assert described["Config"]["Labels"]["cogway.run"] == cogway.show().run_id
    kept = Path(described.get("StaticDir") or Path(described["HostnamePath"]).parent)
    assert files_with(described["Id"], kept)
    for secret in (variable, mounted):
        assert secret not in str(described)
        assert command_lines_with(secret) == []
        assert files_with(secret, cogway.home) == files_with(secret, kept) == []
    stage.release("train")
    driver.wait()
    assert files_with(mounted, Path("/dev/shm")) == []


def test_run_as_non_root_is_refused_for_a_root_image_before_the_run(cogway, stage):
    train = adjusted(
        step("train"), lambda task: kubernetes.set_security_context(task, run_as_non_root=True)
    )
    [error] = run(cogway, chain(step("first"), train), status=2).errors
    assert "runAsNonRoot" in error["message"]
    assert stage.starts == {}
