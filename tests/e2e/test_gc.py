"""`cogway gc` frees space, and nothing that is in use."""

import os
import sys
from pathlib import Path

import pytest
from kfp import dsl, kubernetes
from kfp.dsl import Dataset, Input, Model, Output, OutputPath
from stage import chain, crash, step

MEGABYTE = 1_000_000
make = step(
    "make",
    f"""echo "making $seed"; yes "$seed" | head -c {MEGABYTE} >"$data"
    touch "$COGWAY_CHECKPOINT_DIR/epoch"; note checkpoint "$COGWAY_CHECKPOINT_DIR" """,
    seed=int,
    data=Output[Dataset],
)
use = step("use", 'hold; wc -c <"$data" >"$size"', data=Input[Dataset], size=OutputPath(int))


@dsl.pipeline
def making(seed: int = 0) -> Dataset:
    return make(seed=seed).output


@dsl.pipeline
def making_and_using() -> int:
    return use(data=make(seed=0).output).output


def make_runs(cogway, *seeds):
    file = cogway.compile(making)
    return [cogway.run(file, "-p", f"seed={seed}") for seed in seeds]


def data_of(run):
    return Path(run.outputs["Output"]["uri"])


def gc(cogway, *options):
    return cogway("gc", "--json", *options).json


def removed(report):
    return [removal["id"] for removal in report["removed"]]


def remaining(cogway):
    return {run["run_id"] for run in cogway.runs()}


@pytest.mark.parametrize("options", [[], ["--older-than", "1h"], ["--max-size", "1G"]], ids=str)
def test_young_runs_that_fit_are_kept(cogway, stage, options):
    [run] = make_runs(cogway, 1)
    assert removed(gc(cogway, *options)) == []
    assert data_of(run).exists()


def test_an_old_run_goes_with_its_artifacts_logs_checkpoints_and_cache_entries(cogway, stage):
    [run] = make_runs(cogway, 1)
    checkpoint = Path(stage.await_note("make", "checkpoint"))
    assert checkpoint.exists()
    report = gc(cogway, "--older-than", "0s")
    assert removed(report) == [run.run_id]
    assert MEGABYTE <= report["freed_bytes"] < 2 * MEGABYTE
    assert report["kept_bytes"] == 0
    assert not checkpoint.exists()
    assert list(cogway.home.rglob(f"*{run.run_id}*")) == []
    cogway("show", run.run_id, status=2)
    assert make_runs(cogway, 1)[0].executed == {"make"}


def test_a_size_removes_the_oldest_runs_and_a_dry_run_only_says_which(cogway, stage):
    runs = make_runs(cogway, 1, 2, 3, 4)
    forecast = gc(cogway, "--max-size", "2.5M", "--dry-run")
    assert "would remove" in cogway("gc", "--max-size", "2.5M", "--dry-run").stdout
    assert all(data_of(run).exists() for run in runs)
    assert len(remaining(cogway)) == 4

    report = gc(cogway, "--max-size", "2.5M")
    assert report == forecast | {"dry_run": False}
    assert removed(report) == [run.run_id for run in runs[:2]]
    assert [data_of(run).exists() for run in runs] == [False, False, True, True]


def test_a_result_lasts_as_long_as_a_run_that_reused_it(cogway, stage):
    maker, reuser = make_runs(cogway, 1, 1)
    report = gc(cogway, "--older-than", "0s", "--keep", "last")
    assert (removed(report), remaining(cogway)) == ([maker.run_id], {reuser.run_id})
    assert report["freed_bytes"] < MEGABYTE
    assert data_of(reuser).stat().st_size == MEGABYTE
    assert cogway.logs("make") == "making 1\n"
    cogway("why", "last", "make")
    assert make_runs(cogway, 1)[0].executed == set()

    assert gc(cogway, "--older-than", "0s")["freed_bytes"] >= MEGABYTE
    assert list(cogway.home.rglob(f"*{maker.run_id}*")) == []


@dsl.pipeline
def given(data: Input[Dataset]):
    use(data=data)


@dsl.pipeline
def imported(data: str):
    use(data=dsl.importer(data, Dataset).output)


@pytest.mark.parametrize("pipeline", [given, imported], ids=["given", "imported"])
def test_a_result_lasts_as_long_as_a_run_that_takes_it_as_input(cogway, stage, pipeline):
    [maker] = make_runs(cogway, 1)
    stage.release("use")
    cogway.run(pipeline, "-p", f"data={data_of(maker)}")
    assert removed(gc(cogway, "--older-than", "0s", "--keep", "last")) == [maker.run_id]
    assert data_of(maker).exists()
    gc(cogway, "--older-than", "0s")
    assert not data_of(maker).exists()


def test_an_input_that_a_live_run_has_yet_to_reach_is_kept(cogway, stage):
    @dsl.pipeline
    def later(data: Input[Dataset]) -> int:
        return use(data=data).after(step("first", "hold")()).output

    [maker] = make_runs(cogway, 1)
    driver = cogway.start_run(later, "-p", f"data={data_of(maker)}")
    stage.await_start("first")
    gc(cogway, "--older-than", "0s")
    stage.release_all()
    assert driver.wait().outputs == {"Output": MEGABYTE}


@pytest.mark.parametrize("is_abandoned", [False, True], ids=["driven", "abandoned"])
def test_a_live_run_keeps_what_it_took_from_the_cache(cogway, stage, is_abandoned):
    [maker] = make_runs(cogway, 0)
    driver = cogway.start_run(making_and_using)
    stage.await_start("use")
    if is_abandoned:
        crash(driver)
    result = cogway("gc", "--json", "--older-than", "0s", "--max-size", "1")
    assert removed(result.json) == [maker.run_id]
    assert "live" in result.stderr
    stage.release("use")
    finished = cogway("resume", "last", "--json") if is_abandoned else driver.wait()
    assert finished.outputs == {"Output": MEGABYTE}
    assert stage.starts == {"make": 1, "use": 1}


def test_what_a_failed_step_wrote_goes_with_its_run(cogway, stage):
    run = cogway.run(
        chain(step("fail", 'echo half >"$out"; exit 1', out=Output[Dataset])), status=1
    )
    gc(cogway, "--older-than", "0s")
    assert list(cogway.home.rglob(f"*{run.run_id}*")) == []


@pytest.mark.parametrize(
    "options",
    [["--root", "root"], ["--root", "gs://team", "--bucket", "gs://team=root"]],
    ids=["directory", "mapped bucket"],
)
def test_artifacts_under_another_root_are_deleted_only_if_it_is_named(cogway, stage, options):
    mine = cogway.write("root/mine", "not Cogway's")
    run = cogway.run(making, *options)
    [data] = mine.parent.rglob("data")
    result = cogway("gc", "--older-than", "0s", "--json")
    assert removed(result.json) == [run.run_id]
    assert result.json["freed_bytes"] < MEGABYTE
    assert f"cogway gc --root {mine.parent}" in result.stderr
    gc(cogway, "--root", cogway.write("other/file", "").parent)
    assert data.stat().st_size == MEGABYTE

    assert gc(cogway, "--root", "root")["freed_bytes"] >= MEGABYTE
    assert list(mine.parent.iterdir()) == [mine]
    assert list(cogway.home.rglob(f"*{run.run_id}*")) == []


def test_the_users_own_directories_in_the_state_directory_are_kept(cogway, stage):
    files = [cogway.home / name / "mine" / "file" for name in ("runs", "downloads", "environments")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
        os.utime(file.parent, (0, 0))
    gc(cogway, "--older-than", "0s")
    assert [file for file in files if not file.exists()] == []


LINK_SCRIPTS = {
    "is its input": 'ln -s "$data" "$model"',
    "contains its input": 'mkdir "$model"; ln -s "$data" "$model/weights"',
    "relative": 'mkdir "$model"; ln -sr "$data" "$model/weights"',
    "through the user's link": 'ln -s "$data" "$STAGE/link"; ln -s "$STAGE/link" "$model"',
    "through the user's directory": """
        mkdir "$STAGE/best"; ln -s "$data" "$STAGE/best/weights"; ln -s "$STAGE/best" "$model"
    """,
    "is its checkpoint": """
        ln -s "$data" "$COGWAY_CHECKPOINT_DIR/weights"; ln -s . "$COGWAY_CHECKPOINT_DIR/self"
        ln -s "$COGWAY_CHECKPOINT_DIR" "$model"
    """,
    "into its checkpoint": """
        cp "$data" "$COGWAY_CHECKPOINT_DIR/9"; ln -s 9 "$COGWAY_CHECKPOINT_DIR/last"
        mkdir "$model"; ln -s "$COGWAY_CHECKPOINT_DIR/last" "$model/weights"
    """,
}


def get_size(model):
    return (model / "weights" if model.is_dir() else model).stat().st_size


@pytest.mark.parametrize("script", LINK_SCRIPTS.values(), ids=LINK_SCRIPTS)
def test_what_a_model_links_to_lasts_as_long_as_the_model(cogway, stage, script):
    export = step("export", script, data=Input[Dataset], model=Output[Model])

    @dsl.pipeline
    def exporting() -> Model:
        return export(data=make(seed=0).output).output

    run = cogway.run(exporting)
    cogway("model", "register", "linked", "--run", "last")
    for _ in range(2):
        gc(cogway, "--older-than", "0s")
        assert get_size(data_of(run)) == MEGABYTE
    cogway("model", "delete", "linked")
    assert gc(cogway, "--older-than", "0s")["freed_bytes"] >= MEGABYTE
    assert list(cogway.home.rglob(f"*{run.run_id}*")) == []


def test_an_output_under_another_root_keeps_the_input_that_it_links_to(cogway, stage):
    [maker] = make_runs(cogway, 1)
    export = step("export", 'ln -s "$data" "$model"', data=Input[Dataset], model=Output[Model])
    run = cogway.run(export, "-p", f"data={data_of(maker)}", "--root", "root")
    assert len(removed(gc(cogway, "--older-than", "0s"))) == 2
    assert get_size(Path(run.outputs["model"]["uri"])) == MEGABYTE


def test_a_model_registered_through_a_link_does_not_depend_on_that_link(cogway, stage):
    [run] = make_runs(cogway, 1)
    link = cogway.folder / "latest"
    link.symlink_to(data_of(run))
    version = cogway("model", "register", "best", "--uri", link, "--json").json
    link.unlink()
    gc(cogway, "--older-than", "0s")
    assert get_size(Path(version["uri"])) == MEGABYTE
    assert version["lineage"]["run"] == run.run_id


def test_a_checkpoint_lasts_as_long_as_a_model_or_a_run_that_refers_to_it(cogway, stage):
    make_runs(cogway, 1, 2, 3)
    registered, linked, unused = map(Path, stage.notes("make", "checkpoint"))
    cogway("model", "register", "best", "--uri", registered / "epoch")
    (cogway.folder / "latest").symlink_to(linked)
    cogway.run(step("tune", start=str), "-p", f"start={cogway.folder}/latest/epoch")
    gc(cogway, "--older-than", "0s", "--keep", "last")
    assert [path.exists() for path in (registered, linked, unused)] == [True, True, False]
    gc(cogway, "--older-than", "0s")
    assert [path.exists() for path in (registered, linked)] == [True, False]


@pytest.mark.parametrize("workspace", ["$directory", "/kfp-workspace"])
def test_an_output_that_links_into_the_workspace_outlives_it(cogway, stage, workspace):
    script = f'echo weights >"{workspace}/w"; mkdir "$model"; ln -s "{workspace}/w" "$model/w"'
    export = step("export", script, directory=str, model=Output[Model])

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def exporting() -> Model:
        return export(directory=dsl.WORKSPACE_PATH_PLACEHOLDER).output

    run = cogway.run(exporting)
    assert not (cogway.home / "runs" / run.run_id / "workspace").exists()
    assert (data_of(run) / "w").read_text() == "weights\n"


def test_the_workspace_is_kept_for_a_link_whose_step_was_not_given_it(cogway, stage):
    script = 'echo weights >"$directory/w"; echo "$directory/w" >"$index"'
    save = step("save", script, directory=str, index=Output[Dataset])
    export = step(
        "export", 'ln -s "$(cat "$index")" "$model"', index=Input[Dataset], model=Output[Model]
    )

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def exporting() -> Model:
        return export(index=save(directory=dsl.WORKSPACE_PATH_PLACEHOLDER).output).output

    run = cogway.run(exporting)
    cogway("model", "register", "linked", "--run", "last")
    gc(cogway, "--older-than", "0s")
    assert data_of(run).read_text() == "weights\n"


def test_the_workspace_is_kept_if_a_steps_artifact_is_in_it(cogway, stage):
    @dsl.component(base_image="python:3")
    def export(directory: str, model: Output[Model]):
        model.uri = directory + "/model"
        with open(model.path, "w") as file:
            file.write("weights")

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def exporting():
        export(directory=dsl.WORKSPACE_PATH_PLACEHOLDER)

    run = cogway.run(exporting, "--python", sys.prefix)
    model = Path(run.step("export")["outputs"]["model"]["uri"])
    assert model.read_text() == "weights"
    gc(cogway, "--older-than", "0s")
    assert not model.exists()


def test_claims_imports_and_shared_folders_are_never_removed(cogway, stage):
    source = cogway.write("source/rows", "rows")
    script = """
        touch /claim/kept "$root/kept" "$XDG_CACHE_HOME/kept"
        mkdir "$out"; ln -s "$data" "$out/link"
    """
    write = step("write", script, root=str, data=Input[Dataset], out=Output[Dataset])

    @dsl.pipeline
    def everywhere():
        claim = kubernetes.CreatePVC(pvc_name="c", access_modes=["ReadWriteOnce"], size="1Gi")
        data = dsl.importer(str(source.parent), Dataset).output
        task = write(root=dsl.PIPELINE_ROOT_PLACEHOLDER, data=data)
        kubernetes.mount_pvc(task, claim.outputs["name"], "/claim")

    run = cogway.run(everywhere)
    assert removed(gc(cogway, "--older-than", "0s")) == [run.run_id]
    assert len(list(cogway.home.rglob("kept"))) == 3
    assert source.read_text() == "rows"


@pytest.mark.parametrize(
    "options",
    [["--keep", "ffffffffff"], ["--max-size", "lots"], ["--max-size", "-1"], ["--root", "absent"]],
    ids=str,
)
def test_a_mistaken_option_removes_nothing(cogway, stage, options):
    [run] = make_runs(cogway, 1)
    assert options[1] in cogway("gc", "--older-than", "0s", *options, status=2).stderr
    assert data_of(run).exists()


def test_a_python_environment_goes_when_no_run_needs_it(cogway, stage):
    # With nothing to install, the environment is quick to build.
    @dsl.component(base_image="python:3", install_kfp_package=False)
    def unused():
        pass

    def environments(*options):
        return [r for r in gc(cogway, *options)["removed"] if r["kind"] == "environment"]

    cogway.run(unused, status=None)
    assert environments("--older-than", "0s", "--keep", "last") == []
    driver = cogway.start_run(chain(step("live", "hold")))
    stage.await_start("live")
    assert environments("--environments") == []
    stage.release("live")
    driver.wait()
    assert len(environments("--environments", "--dry-run")) == 1
    assert len(environments("--older-than", "0s")) == 1
    assert list((cogway.home / "environments").glob("*/")) == []
