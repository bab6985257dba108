"""Many processes share one state folder."""

from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import step, with_gpus

RUNS = 8
ITEMS = list(range(10))

make = step("make", 'echo $((seed * 100 + n)) >"$data"', seed=int, n=int, data=Output[Dataset])
# Only one process can make a folder, so a GPU that two steps hold fails a run.
read = step(
    "read",
    'gpu="$STAGE/gpu-$CUDA_VISIBLE_DEVICES"; mkdir "$gpu" && cp "$data" "$n" && rmdir "$gpu"',
    data=Input[Dataset],
    n=OutputPath(int),
)


@dsl.pipeline
def sweep(seed: int) -> list[int]:
    gate = step("gate", "hold")().set_caching_options(False)
    with dsl.ParallelFor(ITEMS) as n:
        number = with_gpus(read, 1)(data=make(seed=seed, n=n).after(gate).output).output
    return dsl.Collected(number)


def test_eight_runs_share_a_new_state_folder_and_its_gpus(cogway, stage):
    stage.configure(resources={"gpus": ["A100:3"]})
    file = cogway.compile(sweep)
    # Pairs of runs race for the same cache entries.
    seeds = [number // 2 for number in range(RUNS)]
    drivers = [cogway.start_run(file, "-p", f"seed={seed}") for seed in seeds]
    stage.await_start("gate", RUNS)
    stage.release("gate")
    for seed, driver in zip(seeds, drivers, strict=True):
        assert driver.wait().outputs == {"Output": [seed * 100 + n for n in ITEMS]}
    assert [run["state"] for run in cogway.runs()] == ["SUCCEEDED"] * RUNS


def test_gc_takes_nothing_from_runs_that_are_reusing_what_it_removes(cogway, stage):
    @dsl.pipeline
    def reuse(salt: int) -> list[int]:
        fresh = step("fresh", 'cp "$data" "$n"', salt=int, data=Input[Dataset], n=OutputPath(int))
        with dsl.ParallelFor(ITEMS) as n:
            number = fresh(salt=salt, data=make(seed=0, n=n).output).output
        return dsl.Collected(number)

    file = cogway.compile(reuse)
    cogway.run(file, "-p", "salt=-1")
    for salt in range(5):
        driver = cogway.start_run(file, "-p", f"salt={salt}")
        collector = cogway.start("gc", "--older-than", "0s")
        assert driver.wait().outputs == {"Output": ITEMS}
        collector.wait()
