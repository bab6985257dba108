"""The mistakes that `check` finds, each beside a pipeline that only looks like it."""

import contextlib
import hashlib

import pytest
from harness import shell
from kfp import dsl, kubernetes
from stage import crash, files_with, step
from workflows import custom_job, dag, given, op, pool, task, workflow

SECRET = "wb-7f3a9c1e5d2b"
DIGEST = hashlib.md5(SECRET.encode()).hexdigest()
USE = 'echo "key $WANDB_API_KEY"; note digest $(printf %s "$WANDB_API_KEY" | md5sum | cut -c-32)'


def warnings(cogway, pipeline, *arguments, **options):
    findings = cogway.check(pipeline, *arguments, **options).json["findings"]
    return [finding["message"] for finding in findings if finding["severity"] != "note"]


def user(name):
    return shell(name, "true", place=str)


@pytest.mark.parametrize(
    ("form", "fires"),
    [
        ("forgotten", True),
        ("reader in a branch", True),
        ("downloads in a loop", True),
        ("awaited", False),
        ("other bucket", False),
        ("side by side", False),
    ],
)
def test_a_step_that_nothing_waits_for(cogway, form, fires):
    def within(group, is_wanted):
        return group() if is_wanted else contextlib.nullcontext()

    @dsl.pipeline
    def pipeline(data: str = "gs://lab/data"):
        with within(lambda: dsl.ParallelFor([1, 2]), form == "downloads in a loop"):
            download = user("download")(place=data)
        prepare = shell("prepare", "true")()
        with within(lambda: dsl.If(data != ""), form == "reader in a branch"):
            train = user("train")(place="/gcs/other" if form == "other bucket" else "/gcs/lab/data")
            train.after(*{"awaited": [prepare, download], "side by side": []}.get(form, [prepare]))

    found = warnings(
        cogway, pipeline, *(f"--bucket=gs://{name}={cogway.config}" for name in ("lab", "other"))
    )
    assert ["nothing waits for" in m and "download" in m and "train" in m for m in found] == [
        True
    ] * fires


def branching(*conditions, outer=None):
    @dsl.pipeline
    def pipeline(mode: str = "fast", size: int = 5, is_on: bool = False):
        shell("always", "true", mode=str, size=int, is_on=bool)(mode=mode, size=size, is_on=is_on)
        with dsl.If(is_on == outer) if outer is not None else contextlib.nullcontext():
            for condition in conditions:
                with dsl.Else() if condition is None else dsl.If(condition(mode, size)):
                    shell("branch", "true")()

    return pipeline


MODES = (lambda mode, _: mode == "full"), (lambda mode, _: mode == "smoke")
SIZES = (lambda _, size: size == 0), (lambda _, size: size == 1)


@pytest.mark.parametrize(
    ("pipeline", "arguments", "words"),
    [
        (branching(*MODES), [], "'mode' is 'fast'. There are branches for: full, smoke"),
        (branching(*SIZES, outer=False), [], "'size' is '5'"),
        (branching(*MODES), ["-p", "mode=smoke"], None),
        (branching(MODES[0]), [], None),
        (branching(*MODES, None), [], None),
        (branching(*SIZES, lambda _, size: size > 1), [], None),
        (branching(*MODES, outer=True), [], None),
    ],
    ids=["text", "number", "taken", "option", "else", "range", "not reached"],
)
def test_a_value_for_which_no_branch_runs(cogway, pipeline, arguments, words):
    assert [str(words) in m for m in warnings(cogway, pipeline, *arguments)] == [True] * bool(words)


def test_a_compiled_bool_takes_any_spelling_and_a_run_of_nothing_is_refused(cogway, stage):
    tasks = [
        task(name, when=f'"{given("build")}" == "{name.title()}"') for name in ("true", "false")
    ]
    main = dag("main", *tasks, takes=["build"])
    file = workflow(cogway, op("true"), op("false"), main, parameters={"build": "False"})
    for spelling in ("true", "True", "false"):
        assert cogway.run(file, "-p", f"build={spelling}", "--no-cache").executed == {
            spelling.lower()
        }
    assert "no branch runs" in cogway.run(file, "-p", "build=maybe", status=2).stderr


def test_a_parameter_that_nothing_uses(cogway):
    @dsl.pipeline
    def inner(kept: str, dropped: str):
        user("train")(place=kept)

    @dsl.pipeline
    def pipeline(
        idle: str = "a",
        lost: str = "a",
        nested: str = "a",
        embedded: str = "a",
        switch: str = "a",
        items: list = [1],  # noqa: B006
        cpus: str = "1",
        policy: dict = {},  # noqa: B006
    ):
        inner(kept=nested, dropped=lost)
        kubernetes.add_node_selector_json(
            user("report")(place=f"at {embedded}").set_cpu_limit(cpus), policy
        )
        with dsl.If(switch == "b"):
            user("branch")(place="")
        with dsl.ParallelFor(items):
            user("body")(place="")

    assert [m.split("'")[1] for m in warnings(cogway, pipeline)] == ["idle", "lost"]
    file = workflow(
        cogway, op("a", ": {{workflow.parameters.far}}"), parameters={"far": "1", "idle": "1"}
    )
    assert [m.split("'")[1] for m in warnings(cogway, file)] == ["idle"]


def baked(cogway, form, script):
    variable = {"name": "WANDB_API_KEY", "value": SECRET}
    if form == "v1 variable":
        return workflow(cogway, op("rank", script, main={"env": [variable]}))
    if form == "script":
        return workflow(cogway, op("rank", f"export WANDB_API_KEY='{SECRET}'\n{script}"))
    if form == "flag":
        flag = {"args": ["--wandb-api-key", SECRET]}
        return workflow(cogway, op("rank", f"WANDB_API_KEY=$1\n{script}", main=flag))
    if form == "v1 default":
        passes = {"WANDB_API_KEY": given("WANDB_API_KEY")}
        main = dag("main", task("rank", passes), takes=passes)
        return workflow(
            cogway, op("rank", script, passes), main, parameters={"WANDB_API_KEY": SECRET}
        )
    workers = pool(script)
    workers["container_spec"]["env"] = [variable]

    @dsl.pipeline
    def pipeline():
        if form == "job":
            custom_job(workers, name="rank")()
        elif form == "v2 argument":
            step("rank", script, WANDB_API_KEY=str)(WANDB_API_KEY=SECRET)
        else:
            step("rank", script)().set_env_variable(**variable)

    return cogway.compile(pipeline)


@pytest.mark.parametrize(
    "form", ["v1 variable", "v1 default", "v2 variable", "v2 argument", "job", "script", "flag"]
)
def test_a_baked_secret_is_named_and_reaches_only_the_step(cogway, stage, form):
    file = baked(cogway, form, f"{USE}; hold; is_mended")
    assert ["the secret WANDB_API_KEY" in m for m in warnings(cogway, file)] == [True]
    driver = cogway.start_run(file)
    stage.await_note("rank", "digest")
    assert files_with(SECRET, cogway.home) == []
    crash(driver)
    stage.release("rank")
    cogway("resume", "last", status=1)
    stage.mend()
    cogway("resume", "last")
    assert stage.notes("rank", "digest") == [DIGEST] * 2
    for command in ("show", "logs", "why"):
        cogway(command, "last", "rank")
    assert files_with(SECRET, cogway.root) == [file]


def test_a_baked_secret_in_an_input_file_arrives_whole(cogway, stage):
    settings = {"name": "a", "path": "/tmp/a", "raw": {"data": f"WANDB_API_KEY={SECRET}\n"}}
    file = workflow(cogway, op("rank", f". /tmp/a; {USE}", inputs={"artifacts": [settings]}))
    cogway.run(file)
    assert stage.notes("rank", "digest") == [DIGEST]
    assert files_with(SECRET, cogway.root) == [file]


def test_without_the_file_a_resume_needs_the_secret(cogway, stage):
    file = baked(cogway, "v1 variable", f"{USE}; is_mended")
    cogway.run(file, status=1)
    file.unlink()
    stage.mend()
    assert "--secret WANDB_API_KEY" in cogway("resume", "last", status=2).stderr
    cogway("resume", "last", "--secret", "WANDB_API_KEY", env={"WANDB_API_KEY": SECRET})
    assert stage.notes("rank", "digest") == [DIGEST] * 2
    assert files_with(SECRET, cogway.root) == []


def test_what_only_looks_like_a_secret_is_left_alone(cogway):
    values = {
        "EOS_TOKEN": "<|endoftext|>",
        "MAX_TOKEN": "40960000",
        "HF_TOKEN": "$(FROM_ELSEWHERE)",
        "SERVICE_ACCOUNT_KEY": "/secret/key1.json",
        "MODEL_SECRET": "gs://lab/secret1.json",
        "TOKENIZER": "gpt2-large-v2",
        "API_KEY": "",
    }
    env = [{"name": name, "value": value} for name, value in values.items()]
    code = "login(api_key=key_of_account_2); API_KEY=read_key_v2(path); HF_TOKEN=$MY_HF_TOKEN_2024"
    main = {
        "env": env,
        "args": ["--use-token", "--max-length-1024", "--pad-token", "end_of_sentence"],
    }
    assert warnings(cogway, workflow(cogway, op("work", code, main=main))) == []
