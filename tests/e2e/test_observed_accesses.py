"""The cache validates the files that a step really read, listed, looked for and wrote."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import shell, wait_until
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import await_exit, await_message, chain, crash, with_gpus
from stage import step as controlled_step

PYTHON = str(Path(sys.executable).resolve())


def run_script(cogway, script, *arguments, **options):
    """Runs `script` as a step in "./data". Returns its output and whether it was cached."""
    step = shell(
        "step", f'cd "$directory"; {{ {script}; }} >"$out"', directory=str, out=OutputPath(str)
    )
    directory = cogway.folder / "data"
    directory.mkdir(exist_ok=True)
    result = cogway.run(step, "-p", f"directory={directory}", *arguments, **options)
    return result.outputs["out"].strip(), not result.executed


def get_reason(cogway, step="step"):
    return cogway("why", "last", step, "--json").json["reason"]


@pytest.mark.parametrize(
    "script",
    [
        "cat sub/rows",
        'cat "$(cat manifest)"',
        "cat sub/../sub/./rows",
        "cat link",
        "cat linked/../sub/rows",
        "cd linked && cat rows",
        'ln -s "$PWD/sub" "$HOME/sub" && cat "$HOME/sub/rows"',
        "find . -name rows -exec cat {} +",
        "tar -cf - sub | tar -xOf -",
        f"env -i {PYTHON} -c 'print(open(\"sub/rows\").read())'",
    ],
)
def test_edited_file_is_a_miss_however_it_was_reached(cogway, script):
    rows = cogway.write("data/sub/rows", "old")
    cogway.write("data/manifest", str(rows))
    (cogway.folder / "data/link").symlink_to("sub/rows")
    (cogway.folder / "data/linked").symlink_to("sub")
    assert run_script(cogway, script) == ("old", False)
    rows.write_text("old")
    cogway.write("unrelated", "")
    assert run_script(cogway, script) == ("old", True)

    before = rows.stat()
    rows.write_text("new")
    os.utime(rows, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_script(cogway, script) == ("new", False)
    assert "which it read, has changed" in get_reason(cogway)
    rows.write_text("old")
    assert run_script(cogway, script) == ("old", True)


def test_retargeted_directory_link_is_a_miss(cogway):
    for version in "12":
        cogway.write(f"data/v{version}/sub/rows", version)
    link = cogway.folder / "data/current"
    for version in "12":
        link.unlink(missing_ok=True)
        link.symlink_to(f"v{version}")
        assert run_script(cogway, "cd current/sub && cat rows") == (version, False)


def test_new_file_is_a_miss_if_it_was_looked_for_or_listed(cogway):
    probe, listing = "test -e a && echo present || echo absent", "echo *"
    cogway.write("data/b", "")
    assert run_script(cogway, probe) == ("absent", False)
    assert run_script(cogway, listing) == ("b", False)
    cogway.write("data/c", "")
    assert run_script(cogway, probe) == ("absent", True)
    assert run_script(cogway, listing) == ("b c", False)
    cogway.write("data/a", "")
    assert run_script(cogway, probe) == ("present", False)
    assert "data/a, which it looked for, exists now" in get_reason(cogway)


def test_file_name_that_is_not_utf8_is_validated(cogway):
    file = Path(os.fsdecode(bytes(cogway.write("data/other", "").parent) + b"/caf\xe9"))
    for content, is_cached in [("1", False), ("1", True), ("2", False)]:
        file.write_text(content)
        assert run_script(cogway, "cat caf*") == (content, is_cached)


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p a && echo 1 >a/b",
        "mkdir -p a && t=$(mktemp -p a) && echo 1 >$t && mv $t a/b",
        "mkdir t && echo 1 >t/b && rm -rf a && mv t a",
    ],
)
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("2")])
def test_written_file_is_restored_after_damage(cogway, script, damage):
    run_script(cogway, script)
    assert run_script(cogway, script) == ("", True)
    damage(cogway.folder / "data/a/b")
    assert run_script(cogway, script) == ("", False)
    assert (cogway.folder / "data/a/b").read_text() == "1\n"
    assert "is not as the step wrote it" in get_reason(cogway)


def test_step_that_modifies_what_it_read_is_never_cached(cogway):
    cogway.write("data/count", "0")
    script = "n=$(($(cat count) + 1)); echo $n >count; echo $n"
    assert [run_script(cogway, script)[0] for _ in range(3)] == ["1", "2", "3"]
    assert "modified" in get_reason(cogway)


def test_shared_log_does_not_prevent_a_hit_but_another_version_of_the_step_does(cogway):
    run_script(cogway, "echo A >>log")
    with open(cogway.folder / "data/log", "a") as log:
        log.write("other\n")
    assert run_script(cogway, "echo A >>log") == ("", True)
    run_script(cogway, "echo B >>log")
    run_script(cogway, "echo A >>log")
    assert (cogway.folder / "data/log").read_text().split() == ["A", "other", "B", "A"]


def test_input_that_was_edited_and_reverted_during_the_step_is_a_miss(cogway):
    script = 'until grep -q edited "$data"; do sleep 0.02; done; echo edited >"$out"; touch $file; '
    script += 'while grep -q edited "$file.rows"; do sleep 0.02; done'
    step = shell(
        "step", 'data=$file.rows; touch "$file.started"; ' + script, file=str, out=OutputPath(str)
    )
    rows, file = cogway.write("signal.rows", "original"), cogway.folder / "signal"
    command = cogway.start_run(step, "-p", f"file={file}")
    wait_until(file.with_suffix(".started").exists)
    rows.write_text("edited")
    wait_until(file.exists)
    rows.write_text("original")
    command.wait()
    assert not cogway.check(step, "-p", f"file={file}").step("step")["cached"]


def test_another_program_on_path_is_a_miss(cogway):
    for name in "ab":
        cogway.write(f"{name}/tool", f"#!/bin/sh\necho {name}").chmod(0o755)
    for name, is_cached in [("a", False), ("a", True), ("b", False)]:
        path = {"PATH": f"{cogway.folder / name}:{os.environ['PATH']}"}
        assert run_script(cogway, "tool", env=path) == (name, is_cached)


def test_edit_in_a_mapped_directory_reruns_only_the_steps_that_imported_the_file(cogway):
    steps = [
        shell(name, f'{PYTHON} {name}.py >"$out"', image="code", out=OutputPath(str))
        for name in ("train", "score")
    ]

    @dsl.pipeline
    def project():
        for step in steps:
            step()

    def run():
        return cogway.run(project, "--image", "code=host:code").executed

    scan = "import importlib.metadata as m; m.entry_points()\n"
    cogway.write("code/train.py", scan + "import lib.model")
    cogway.write("code/score.py", scan + "import json")
    cogway.write("code/lib/__init__.py", "")
    cogway.write("code/lib/model.py", "print(1)")
    assert run() == {"train", "score"}
    cogway.write("code/out.log", "")
    cogway.write("code/wandb/debug.log", "")
    assert run() == set()
    cogway.write("code/lib/model.py", "print(2)")
    assert run() == {"train"}
    assert "code/lib/model.py" in get_reason(cogway, "train")
    # It shadows the standard library's.
    cogway.write("code/json.py", "")
    assert "score" in run()


@pytest.mark.parametrize(
    "listing",
    [
        "os.listdir(here)",
        "os.path.isdir(here) and os.listdir(here)",
        "[p.name for p in Path(here).glob('*')]",
    ],
)
def test_scripts_own_listing_of_its_directory_counts_in_full(cogway, listing):
    prelude = "import os\nfrom pathlib import Path\n"
    prelude += "here = os.path.dirname(os.path.abspath(__file__))\n"
    cogway.write("data/main.py", f"{prelude}print(sorted({listing}))\nimport json")
    run_script(cogway, f"{PYTHON} main.py")
    cogway.write("data/a.csv", "")
    assert run_script(cogway, f"{PYTHON} main.py") == ("['a.csv', 'main.py']", False)


def test_warm_component_is_observed(cogway):
    @dsl.component(base_image=f"python:3.{sys.version_info.minor}")
    def read(path: str, data: Input[Dataset]) -> str:
        import os

        with open(f"/proc/{os.getppid()}/cmdline") as parent, open(path) as file:
            return f"{file.read()} {'def serve' in parent.read()}"

    cogway.write("data", "")
    for content, executed in [("1", {"read"}), ("1", set()), ("2", {"read"})]:
        result = cogway.run(read, "-p", f"path={cogway.write('rows', content)}", "-p", "data=data")
        assert (result.outputs["Output"], result.executed) == (f"{content} True", executed)
    assert "which it read" in get_reason(cogway, "read")


def test_file_beside_an_artifact_counts_for_its_writer_and_reader(cogway):
    write = shell("write", 'echo "$text" >"$data.csv"', text=str, data=Output[Dataset])
    read = shell("read", 'cat "$data.csv" >"$out"', data=Input[Dataset], out=OutputPath(int))

    @dsl.pipeline
    def suffixed(text: str) -> int:
        return read(data=write(text=text).output).output

    for text, executed in [("1", {"write", "read"}), ("1", set()), ("2", {"write", "read"})]:
        result = cogway.run(suffixed, "-p", f"text={text}")
        assert (result.outputs["Output"], result.executed) == (int(text), executed)
    os.unlink(result.step("write")["outputs"]["data"]["uri"] + ".csv")
    assert "write" in cogway.run(suffixed, "-p", "text=2").executed


def test_bucket_mapping_invalidates_only_the_steps_that_used_it(cogway):
    for name in "ab":
        cogway.write(f"{name}/rows", name)
    reader = "cat /gcs/data/rows || echo none"
    assert run_script(cogway, "echo 1") == ("1", False)
    assert run_script(cogway, reader) == ("none", False)
    assert run_script(cogway, "echo 1", "--bucket", "gs://data=a") == ("1", True)
    for name, is_cached in [("a", False), ("a", True), ("b", False)]:
        assert run_script(cogway, reader, "--bucket", f"gs://data={name}") == (name, is_cached)


def test_unlistable_bucket_prevents_reuse_only_if_the_step_used_the_network(cogway):
    connect = f"{PYTHON} -c 'import socket; socket.socket().connect_ex((\"127.0.0.1\", 9))'"
    for script, is_cached in [
        ("true gs://private/rows", True),
        (f"{connect} gs://private/rows", False),
    ]:
        run_script(cogway, script)
        assert run_script(cogway, script) == ("", is_cached)
    assert "gs://private/rows, which cannot be listed" in get_reason(cogway)


def test_many_files_are_validated_as_one_directory(cogway):
    directory = cogway.folder / "data/images"
    directory.mkdir(parents=True)
    for index in range(30_000):
        (directory / str(index)).touch()
    script = "find images -type f -exec cat {} + | wc -c"
    assert run_script(cogway, script) == ("0", False)
    assert (cogway.home / "state.db").stat().st_size < 1_000_000
    assert run_script(cogway, script) == ("0", True)
    (directory / "29999").write_text("x")
    assert run_script(cogway, script) == ("1", False)
    shutil.rmtree(directory)


def test_shell_with_background_jobs_sees_no_interrupted_calls(cogway):
    cogway.write("data/rows", "")
    probes = "for j in $(seq 40); do [ -e rows ] || echo missing; done"
    assert run_script(cogway, f"for i in $(seq 150); do true & {probes}; done; wait") == ("", False)


def test_named_paths_stand_in_where_seccomp_is_forbidden(cogway):
    # A process can have one listener only, so a Cogway inside a step cannot observe.
    reader = cogway.compile(
        shell("read", 'cat "$path" >"$out"', path=str, out=OutputPath(str)), "inner.yaml"
    )
    inner = f"COGWAY_HOME=$PWD/home {cogway.command[0]} run {reader} --runtime host --json"
    inner += " -p path=$PWD/rows"
    for content, is_cached in [("old", "false"), ("old", "true"), ("new", "false")]:
        cogway.write("data/rows", content)
        document, _ = run_script(cogway, inner, "--no-cache")
        assert f'"cached":{is_cached}' in document and f'"out":"{content}"' in document


def test_hit_is_copied_under_a_new_root_once(cogway):
    step = shell("make", 'echo 1 >"$model"', model=Output[Dataset])
    cogway.run(step)
    results = [cogway.run(step, "--root", "export") for _ in range(2)]
    (copy,) = (cogway.folder / "export").rglob("model")
    assert copy.read_text() == "1\n"
    for result in results:
        assert (result.executed, result.outputs["model"]["uri"]) == (set(), str(copy))


def test_rule_selected_targets_own_cache_setting_applies(cogway):
    cogway.write(
        "cogway.yaml",
        "targets: {fresh: {kind: local, cache: false}}\nrules: [{step: step, target: fresh}]",
    )
    assert [run_script(cogway, "true")[1] for _ in range(2)] == [False, False]


@pytest.mark.parametrize("situation", ["concurrent", "killed", "killed and ended"])
def test_second_run_shares_the_execution_of_the_first(cogway, stage, situation):
    train = controlled_step("train", 'hold; echo $$ >"$out"', out=OutputPath(int))
    first = cogway.start_run(train)
    pid = stage.await_start("train")
    first_id = cogway.show().run_id
    if situation != "concurrent":
        first.send(signal.SIGKILL)
    if situation == "killed and ended":
        stage.release("train")
        await_exit(pid)
    second = cogway.start_run(train)
    if situation != "killed and ended":
        assert "another run" in stage.await_waiting("train")
        stage.release("train")
    assert second.wait().outputs == {"out": pid}
    finished = first.wait() if situation == "concurrent" else cogway("resume", first_id, "--json")
    assert (finished.outputs, stage.starts) == ({"out": pid}, {"train": 1})


def test_rule_selected_targets_own_resources_apply(cogway):
    cogway.write(
        "cogway.yaml",
        "targets: {big: {kind: local, resources: {gpus: 2}}}\nrules: [{gpus: true, target: big}]",
    )
    train = shell("train", 'printf %s $CUDA_VISIBLE_DEVICES >"$out"', out=OutputPath(str))

    @dsl.pipeline
    def training() -> str:
        return with_gpus(train, 2)().output

    assert cogway.run(training).outputs == {"Output": "0,1"}


@pytest.mark.parametrize(
    ("setup", "script", "change", "before", "after"),
    [
        ("", "mkdir -p d && touch d/a && ls d", "touch d/b", "a", "a b"),
        ("touch a b; ln -s a link", "readlink link", "ln -sf b link", "a", "b"),
        ("touch -d 2020-01-01 a; touch b", "ls -t a b", "touch -d tomorrow a", "b a", "a b"),
        ("touch a", "find . -type d", "rm a; mkdir a", ".", ". ./a"),
        ("echo 1 >a", "cat /proc/self/cwd/a", "echo 2 >a", "1", "2"),
        ("echo echo 1 >a", "chmod +x a; ./a", "echo echo 2 >a", "1", "2"),
        ("echo 1 >a", 'ln a "$HOME/a"; cat "$HOME/a"', "echo 2 >a", "1", "2"),
    ],
)
def test_step_is_a_hit_until_what_it_saw_changes(cogway, setup, script, change, before, after):
    (cogway.folder / "data").mkdir()
    for command, expected in [
        (setup, (before, False)),
        ("", (before, True)),
        (change, (after, False)),
    ]:
        subprocess.run(command, shell=True, check=True, cwd=cogway.folder / "data")
        output, is_cached = run_script(cogway, script)
        assert (" ".join(output.split()), is_cached) == expected


def test_step_that_reads_its_own_log_is_never_cached(cogway):
    assert [run_script(cogway, "echo >>log; wc -l <log")[0] for _ in range(2)] == ["1", "2"]


def test_interval_timer_interrupts_no_file_call(cogway):
    script = "import os, signal as s\ns.signal(s.SIGALRM, lambda *_: None)\n"
    script += "s.setitimer(s.ITIMER_REAL, 1e-4, 1e-4)\n"
    script += "print(sum(not os.path.exists('main.py') for _ in range(20_000)))\n"
    cogway.write("data/main.py", script + "s.setitimer(s.ITIMER_REAL, 0)")
    assert run_script(cogway, f"{PYTHON} main.py") == ("0", False)


@pytest.mark.parametrize("consumer_is_running", [False, True])
def test_resume_repeats_the_writer_of_a_missing_file_unless_a_step_runs(
    cogway, stage, consumer_is_running
):
    write = controlled_step("write", 'echo 1 >"$STAGE/rows"')
    consume = controlled_step("consume", 'rm "$STAGE/rows"; note removed; hold; is_mended')
    driver = cogway.start_run(chain(write, consume))
    stage.await_note("consume", "removed")
    if consumer_is_running:
        crash(driver)
    else:
        stage.release("consume")
        driver.wait(1)
    stage.mend()
    resumed = cogway.start("resume", "last")
    await_message(resumed, "consume")
    stage.release("consume")
    resumed.wait()
    assert stage.starts["write"] == (1 if consumer_is_running else 2)
