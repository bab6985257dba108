"""What steps measure: their own lines, real TensorBoard writers, resource use and W&B."""

import json
import os
import random
import signal
import sys
from pathlib import Path

import pytest
from api import API, Server
from harness import shell, wait_until
from kfp import dsl
from kfp.dsl import Artifact, Input, Output
from stage import chain, files_with, launcher_above, queue, step, with_gpus, with_retries


def results(cogway, name):
    return cogway.show("last", name).json["results"]


def curves(cogway, name, kind="curves"):
    return {curve["name"]: curve for curve in results(cogway, name)[kind]}


def points(curve):
    return list(zip(curve["x"], curve["y"], strict=True))


def appending(cogway, text):
    return shell("train", f'cat {cogway.write("lines", text)} >>"$COGWAY_METRICS"')


def test_lines_become_curves_and_bad_ones_are_counted(cogway):
    lines = [
        '{"step": 10, "loss": 0.5, "note": "warm", "val": {"f1": 0.25}}',
        '{"loss":NaN,"step":20}',
        "epoch 3 done",
        "[1, 2]",
        "",
        '{"step": 15, "loss": 4e-1}\r',
        '{"tokens \\u00e9": 7}',
        '{"tokens \\u00e9": 9}',
    ]
    pipeline = cogway.compile(appending(cogway, "\n".join(lines)))
    cogway.run(pipeline)
    found = curves(cogway, "train")
    assert {name: points(curve) for name, curve in found.items()} == {
        "loss": [(10, 0.5), (15, 0.4), (20, None)],
        "val/f1": [(10, 0.25)],
        "tokens é": [(0, 7), (1, 9)],
    }
    assert "ignored 2 lines" in results(cogway, "train")["note"]
    assert "loss=NaN tokens é=9 val/f1=0.25" in cogway("show", "last").stdout
    assert "at step 20; 3 points" in cogway("show", "last", "train").stdout

    assert cogway.run(pipeline).executed == set()
    assert cogway.show().step("train")["metrics"] == {"loss": "NaN", "val/f1": 0.25, "tokens é": 9}


def test_secrets_are_masked_in_the_file_and_its_numbers_are_not(cogway, stage):
    script = """add() { printf "$@" >>"$COGWAY_METRICS"; }
        add '{"step": 1, "at %s": 0.12345, "key": "%s"}\\n' "$KEY" "$KEY"
        hold; add '{"pin %s": 12345}\\nlast %s' "$PIN" "$KEY" """
    secrets = {"KEY": "hunter2hunter2", "PIN": "12345"}
    run = cogway.start_run(step("train", script), "--secret", "KEY", "--secret", "PIN", env=secrets)
    stage.await_start("train")
    wait_until(lambda: "at ***" in curves(cogway, "train"), "the masked name")
    stage.release("train")
    run.wait()
    assert results(cogway, "train")["values"] == {"at ***": 0.12345, "pin ***": 12345}
    assert files_with(secrets["KEY"], cogway.home) == []


def test_random_lines_read_as_python_wrote_them(cogway):
    chance = random.Random(7)
    names = ["loss", "a b", 'q"uote', "back\\slash", "日本", "x,y:{z}"]
    expected, lines = {name: [] for name in names}, []
    for number in range(400):
        record = {
            name: chance.choice(
                [chance.randint(-9, 9), chance.gauss(0, 1) * 10 ** chance.randint(-30, 30)]
            )
            for name in chance.sample(names, chance.randint(1, 3))
        }
        for name, value in record.items():
            expected[name].append((number, value))
        spacing = chance.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        lines.append(
            json.dumps(
                record | {"step": number}, separators=spacing, ensure_ascii=chance.random() < 0.5
            )
        )
    cogway.run(appending(cogway, "\n".join(lines) + "\n"))
    assert {name: points(curve) for name, curve in curves(cogway, "train").items()} == expected


def test_a_long_curve_keeps_its_ends_and_its_spikes(cogway):
    special = {31_337: 99.0, 40_001: -5.0, 12_345: float("nan")}
    lines = (json.dumps({"step": n, "loss": special.get(n, 1.0)}) + "\n" for n in range(50_000))
    cogway.run(appending(cogway, "".join(lines)))
    curve = curves(cogway, "train")["loss"]
    assert curve["count"] == 50_000 and len(curve["x"]) <= 1010
    assert {(0, 1), (12_345, None), (31_337, 99), (40_001, -5), (49_999, 1)} <= set(points(curve))


def test_too_many_names_are_named(cogway):
    cogway.run(appending(cogway, "".join(f'{{"m{n}": 1}}\n' for n in range(503))))
    found = results(cogway, "train")
    assert len(found["curves"]) == 500 and "limit of 500 names" in found["note"]


WRITERS = """
import os, sys, time
import numpy
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter

logs, stage = sys.argv[1], os.environ["STAGE"]
simple, tensors = SummaryWriter(logs + "/Jan04_host"), Writer(logs + "/validation")
simple.add_scalar("loss", 0.1, 1)
simple.add_histogram("weights", numpy.arange(9), 1)
simple.add_text("sample", "x" * 5_000_000, 1)
simple.add_scalar("loss", float("inf"), 2)
tensors.add_scalar("loss", 0.75, step=2**40)
tensors.close()
simple.close()
while not os.path.exists(stage + "/curtain"):
    time.sleep(0.05)
with SummaryWriter() as in_working_folder:
    in_working_folder.add_scalar(os.environ["TOKEN"], 3, 3)
"""


def test_tensorboard_files_are_read_while_the_step_runs(cogway, stage):
    script = f'{sys.executable} {cogway.write("writers.py", WRITERS)} "$logs"'
    train = step("train", script, logs=Output[Artifact])
    copy = step(
        "copy", 'sleep 1; cp -r "$logs" "$again"', logs=Input[Artifact], again=Output[Artifact]
    )

    @dsl.pipeline
    def training():
        copy(logs=train().output)

    run = cogway.start_run(training, "--secret", "TOKEN", env={"TOKEN": "hush-hush-hush"})
    stage.await_start("train")
    wait_until(lambda: [c["count"] for c in curves(cogway, "train").values()] == [2, 1], "curves")
    stage.release_all()
    run.wait()
    assert {name: points(curve) for name, curve in curves(cogway, "train").items()} == {
        "loss": [(1, 0.1), (2, None)],
        "validation/loss": [(2**40, 0.75)],
        "***": [(3, 3)],
    }
    assert curves(cogway, "copy") == {}


TORN = """
import pathlib, random, struct, time
from tensorboardX import SummaryWriter

with SummaryWriter(".whole") as writer:
    for number in range(50):
        writer.add_scalar("loss", number + 0.5, number)
(whole,) = pathlib.Path(".whole").iterdir()
data = whole.read_bytes().replace(struct.pack("<f", 7.5), struct.pack("<f", 9.5))
pathlib.Path("noise.tfevents").write_bytes(random.Random(1).randbytes(9999))
with open(whole.name, "wb", buffering=0) as torn:
    for byte in data:
        torn.write(bytes([byte]))
        time.sleep(1.5 / len(data))
"""


def test_half_written_and_damaged_event_records_do_no_harm(cogway):
    cogway.run(shell("train", f"{sys.executable} {cogway.write('torn.py', TORN)}"))
    assert points(curves(cogway, "train")["loss"]) == [(n, n + 0.5) for n in range(50) if n != 7]


RESUMING = """
import os, time
from tensorboardX import SummaryWriter

attempt = int(os.environ["COGWAY_ATTEMPT"])
with SummaryWriter(f"{os.environ['COGWAY_CHECKPOINT_DIR']}/version_{attempt}") as writer:
    for number in range(5) if attempt == 1 else range(3, 7):
        writer.add_scalar("loss", attempt, number)
"""


def test_a_curve_goes_on_across_a_preemption(cogway, stage):
    script = f"{sys.executable} {cogway.write('resuming.py', RESUMING)}; note wrote"
    run = cogway.start_run(step("train", script + '; [ "$COGWAY_ATTEMPT" = 2 ] || hold'))
    stage.await_note("train", "wrote")
    os.kill(launcher_above(stage.await_start("train")), signal.SIGTERM)
    run.wait()
    curve = curves(cogway, "train")["loss"]
    assert points(curve) == [(0, 1), (1, 1), (2, 1), (3, 2), (4, 2), (5, 2), (6, 2)]
    assert curve["restarts"] == [{"x": 3, "attempt": 2, "cause": "it was preempted"}]


@pytest.mark.parametrize(
    ("again", "expected", "restart"),
    [("0 3 4", [(0, 1), (1, 1), (2, 1), (3, 2), (4, 2)], 3), ("0 1", [(0, 2), (1, 2)], 0)],
)
def test_step_0_replaces_a_curve_only_if_the_attempt_starts_over(cogway, again, expected, restart):
    script = f"""steps="{again}"; [ "$COGWAY_ATTEMPT" = 2 ] || steps="0 1 2 3"
        for n in $steps; do
            printf '{{"step": %d, "loss": %d}}\\n' "$n" "$COGWAY_ATTEMPT" >>"$COGWAY_METRICS"
        done; [ "$COGWAY_ATTEMPT" = 2 ]"""

    @dsl.pipeline
    def retried():
        shell("train", script)().set_retry(1, backoff_duration="0s")

    cogway.run(retried)
    curve = curves(cogway, "train")["loss"]
    assert points(curve) == expected and [each["x"] for each in curve["restarts"]] == [restart]


def test_a_step_that_uses_one_of_its_gpus_stands_out(cogway, stage):
    answer = "printf '0, 97, 70000\\n1, 0, 3\\n2, 0, [N/A]\\n'"
    tool = cogway.write("bin/nvidia-smi", f'#!/bin/sh\necho "$3" >{cogway.folder}/asked; {answer}')
    tool.chmod(0o755)
    stage.configure(resources={"gpus": ["A100:4"]})
    busy = f"{sys.executable} -c 'held = b\"x\" * 200_000_000\nwhile True: pass' &"
    # The launcher must not put its own lines into the middle of this one.
    split = '''printf '{"loss":' >>"$COGWAY_METRICS"; sleep 2.2; echo '1}' >>"$COGWAY_METRICS"'''
    run = cogway.start_run(
        chain(with_gpus(step("train", f"{busy}\n{split}; hold"), 3)),
        env={"PATH": f"{tool.parent}:{os.environ['PATH']}"},
    )
    stage.await_start("train")
    wait_until(lambda: results(cogway, "train")["note"], "the note")
    stage.release_all()
    run.wait()
    assert "loss=1 (it has used 1 of its 3 GPUs)" in cogway("show", "last").stdout
    assert (cogway.folder / "asked").read_text() == "--id=0,1,2\n"
    peaks = {name: max(curve["y"]) for name, curve in curves(cogway, "train", "usage").items()}
    assert (peaks["cogway/gpu/0"], peaks["cogway/gpu memory/0"]) == (97, 70000 << 20)
    assert 0.02 < peaks["cogway/cpus"] < 1.5 and 2e8 < peaks["cogway/memory"] < 3e8


WANDB = """
import os, sys
import wandb

quiet = wandb.Settings(x_disable_meta=True, x_disable_stats=True, x_disable_machine_info=True)
with wandb.init(project="test", dir=sys.argv[1], settings=quiet) as run:
    run.log({"loss": 1})
    key = run.settings.api_key
    print("seen", run.id, os.environ["WANDB_RESUME"], key, len(key))
sys.exit(os.environ["COGWAY_ATTEMPT"] == "1")
"""


def test_a_retried_step_goes_on_with_its_wandb_run(cogway):
    key, folder = "0123456789abcdef" * 2 + "01234567", cogway.folder
    train = shell("train", f"{sys.executable} {cogway.write('train.py', WANDB)} {folder}")
    cogway.cut_off_network()
    offline = ["--env", "WANDB_MODE=offline", "--env", "WANDB_ERROR_REPORTING=false"]
    cogway.run(
        chain(with_retries(train, 1)),
        *offline,
        "--secret",
        "WANDB_API_KEY",
        env={"WANDB_API_KEY": key},
    )
    first, second = [
        line.split()[1:] for line in cogway.logs("train").splitlines() if "seen" in line
    ]
    assert first == second and first[1:] == ["allow", "***", "40"]
    assert {path.name for path in folder.glob("wandb/offline-run-*/*.wandb")} == {
        f"run-{first[0]}.wandb"
    }
    assert files_with(key, cogway.home) == []


TWO_RUNS = """
import os, sys
import wandb

quiet = wandb.Settings(x_disable_meta=True, x_disable_stats=True, x_disable_machine_info=True)
for fold in range(int(sys.argv[1])):
    with wandb.init(project="test", settings=quiet) as run:
        print("seen", run.id, os.environ["OWN_HOOK"])
"""


def test_each_wandb_init_is_a_run_of_its_own_whose_offline_files_are_kept(cogway):
    program = f"{sys.executable} {cogway.write('train.py', TWO_RUNS)}"
    cogway.write("own/sitecustomize.py", "import os; os.environ['OWN_HOOK'] = 'loaded'")
    train = shell("train", f'{program} 2 && {program} 1 && [ "$COGWAY_ATTEMPT" = 2 ]')
    cogway.cut_off_network()
    variables = ["WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false"]
    variables.append(f"PYTHONPATH={cogway.folder}/own")
    run = cogway.run(chain(with_retries(train, 1)), *(f"--env={pair}" for pair in variables))
    seen = [line.split()[1:] for line in cogway.logs("train").splitlines() if "seen" in line]
    run_ids = [run_id for run_id, hook in seen if hook == "loaded"]
    assert len(set(run_ids)) == 3 and run_ids[:3] == run_ids[3:]
    history = cogway.show("last", "train").json["history"]
    assert len(history) == 2
    for [directory] in (attempt["files"] for attempt in history):
        assert directory in run.stderr
        files = Path(directory).glob("wandb/offline-run-*/*.wandb")
        assert {file.name for file in files} == {f"run-{run_id}.wandb" for run_id in run_ids}


def test_a_step_in_a_queue_is_pending_everywhere(cogway, stage):
    server = Server(cogway)
    cogway.start_run(step("train", "hold"))
    stage.await_start("train")
    queue(cogway, "train", "Priority")
    shown = cogway.show()
    assert (shown.step("train")["state"], shown.step("train")["detail"]) == ("PENDING", "Priority")
    assert "train: PENDING Priority" in cogway("show", "last", "train").stdout
    (task,) = server("GET", f"{API}/runs/{shown.run_id}")["run_details"]["task_details"]
    assert (task["state"], task["state_history"][0]["error"]["message"]) == ("PENDING", "Priority")
