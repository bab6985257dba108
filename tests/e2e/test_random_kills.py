"""Whenever the driver is killed, each step runs once and the result is that of a calm run."""

import random
import signal
import subprocess
import time
from collections import Counter

from harness import SANITIZER_REPORT
from kfp import dsl, kubernetes
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import step, with_gpus, with_retries

KILLS = 200
SEED = 3
ITEMS = [1, 2, 3, 4, 5, 6]
ENTER = 'note ran "$COGWAY_RUN_ID"; '
# Only one process can make a folder, so a GPU that two steps hold fails the run.
ON_GPU = 'gpu="$STAGE/gpu-$CUDA_VISIBLE_DEVICES"; mkdir "$gpu" && sleep 0.01 && rmdir "$gpu"'

prepare = step("prepare", ENTER + 'echo "$item" >"$data"', item=int, data=Output[Dataset])
train = step(
    "train",
    ENTER + ON_GPU + ' && echo $(($(cat "$data") * 10)) >"$score"',
    item=int,
    data=Input[Dataset],
    score=OutputPath(int),
)
flaky = step("flaky", ENTER + '[ "$KFP_RETRY_INDEX" = 1 ]')
total = step(
    "total",
    ENTER + """echo $(($(echo "$scores" | tr -d '[]' | tr , +))) >"$sum" """,
    scores=list,
    sum=OutputPath(int),
)


@dsl.pipeline
def sweep() -> int:
    claim = kubernetes.CreatePVC(pvc_name_suffix="-work", access_modes=["ReadWriteOnce"], size="1G")
    retried = with_retries(flaky, 1)().after(claim)
    kubernetes.DeletePVC(pvc_name=claim.outputs["name"]).after(retried)
    with dsl.ParallelFor(ITEMS) as item:
        score = with_gpus(train, 1)(item=item, data=prepare(item=item).output).output
    summed = total(scores=dsl.Collected(score)).output
    with dsl.If(summed > 0):
        step("publish", ENTER)()
    with dsl.Else():
        step("never", ENTER)()
    return summed


EXECUTIONS = Counter(
    [f"{name}{item}" for name in ("prepare", "train") for item in ITEMS]
    + ["flaky", "flaky", "total", "publish"]
)


def kill_at_random(driver, chance, start_up):
    """Kills it soon after one of its first events, so that a slow machine is hit as deep."""
    events, said = chance.randrange(6), ""
    delay = chance.uniform(0, 0.004 if events else start_up)
    with driver.process.stderr as progress:
        while events and (line := progress.readline()):
            said += line
            events -= line.startswith(("run ", "started", "succeeded"))
        time.sleep(delay)
        driver.process.kill()
        said += progress.read()
    assert not SANITIZER_REPORT.search(said), said
    status = driver.wait(None).status
    assert status in (0, -signal.SIGKILL), said
    return status != 0


def test_each_step_runs_once_through_two_hundred_kills(cogway, stage):
    stage.configure(resources={"gpus": ["T4:2"]}, runtime="host", cache=False)
    file = cogway.compile(sweep)
    began = time.monotonic()
    cogway("check", file)
    start_up = time.monotonic() - began
    calm = cogway.run(file)
    assert calm.outputs == {"Output": 210}

    chance = random.Random(SEED)
    kills, is_unfinished = 0, False
    while kills < KILLS:
        arguments = ("resume", "last") if is_unfinished else ("run", file)
        driver = cogway.start(*arguments, stderr=subprocess.PIPE, text=True)
        kills += kill_at_random(driver, chance, start_up)
        is_unfinished = cogway.runs()[0]["state"] == "RUNNING"
    cogway("resume", "last")

    runs = [cogway.show(run["run_id"]) for run in cogway.runs()]
    assert len(runs) > 2, "the kills should reach every stage of several runs"
    for run in runs:
        ran = Counter(
            name for name, word, rest in stage.ledger if (word, rest) == ("ran", run.run_id)
        )
        assert ran == EXECUTIONS
        assert (run.outputs, run.states) == (calm.outputs, calm.states)
        assert all(s["attempts"] == calm.steps[path]["attempts"] for path, s in run.steps.items())
    assert stage.starts.total() == len(runs) * EXECUTIONS.total()
    assert list((cogway.home / "claims").iterdir()) == []
