"""What a SkyPilot task writes to its workdir, home and copies is kept until gc."""

import os
from pathlib import Path

import pytest
from sky import Sky, task
from stage import files_with, kill_launcher_above
from test_ordinary_user import cogway as ordinary_cogway  # noqa: F401


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if not path.is_dir())
    return {str(path.relative_to(directory)): path.read_text().strip() for path in paths}


def assert_written_files_are_kept(cogway, sky, exit_status, *arguments):
    cogway.write("code/main.py", "main")
    cogway.write("code/edited", "old")
    cogway.write("bucket/rows", "rows")
    script = f"""
        mkdir -p outputs ~/.cache/nanochat ~/.cache/pip
        echo new | tee edited outputs/model ~/.cache/nanochat/model ~/.cache/pip/wheel /copy/model
        exit {exit_status}
    """
    mounts = {"/copy": {"source": "gs://team", "mode": "COPY"}, "~/rows": "bucket/rows"}
    train = task("train", script, workdir="code", file_mounts=mounts)
    result = sky.run(train, "--bucket", "gs://team=bucket", *arguments, status=exit_status)
    [directory] = result.step("train")["files"]
    assert read_files(directory) == {
        "home/sky_workdir/edited": "new",
        "home/sky_workdir/outputs/model": "new",
        "home/.cache/nanochat/model": "new",
        "mounts/copy/model": "new",
    }
    assert f"files of train: {directory}" in result.stderr
    assert directory in cogway("show", "last").stdout
    assert directory in cogway("show", "last", "train").stdout
    cogway("gc", "--older-than", "0s")
    assert list((cogway.home / "runs").iterdir()) == []


@pytest.mark.parametrize("exit_status", [0, 1])
def test_written_files_are_kept_and_unchanged_copies_are_not(cogway, sky, exit_status):
    assert_written_files_are_kept(cogway, sky, exit_status)


def test_so_are_an_ordinary_users(ordinary_cogway):  # noqa: F811
    cogway = ordinary_cogway
    cogway.write("machine/bin/python3", "#!/bin/sh\n").chmod(0o755)
    assert_written_files_are_kept(cogway, Sky(cogway), 0, "--image", "default=host:machine")


def test_a_task_that_writes_nothing_leaves_nothing(cogway, sky):
    cogway.write("code/main.py", "main")
    result = sky.run(task("train", workdir="code"))
    assert "files" not in result.step("train")
    assert "files of" not in result.stderr


def test_writes_to_a_workdir_too_large_to_copy_are_kept(cogway, sky):
    os.truncate(cogway.write("code/large", ""), 2 << 30)
    cogway.write("data/rows", "rows")
    script = "set -e; rm large; echo 1 >model; cat data/rows >data/more"
    result = sky.run(task("train", script, workdir="code", file_mounts={"data": "data"}))
    [directory] = result.step("train")["files"]
    assert read_files(directory) == {
        "home/sky_workdir/model": "1",
        "nested-1/home/sky_workdir/data/more": "rows",
    }


def test_each_rank_has_its_own_files(sky):
    result = sky.run(task("train", "echo $SKYPILOT_NODE_RANK >rank", num_nodes=2))
    kept = [read_files(directory) for directory in result.step("train")["files"]]
    assert kept == [{"home/sky_workdir/rank": rank} for rank in "01"]


def test_files_survive_a_killed_launcher_and_the_restart_begins_without_them(cogway, sky):
    driver = sky.start(
        task("train", "note sees $(ls); echo $COGWAY_ATTEMPT >model; note saved; hold")
    )
    sky.await_note("train", "saved")
    kill_launcher_above(sky.await_start("train"))
    sky.release("train")
    driver.wait()
    history = cogway.show("last", "train").json["history"]
    kept = [read_files(attempt["files"][0])["home/sky_workdir/model"] for attempt in history]
    assert (kept, sky.notes("train", "sees")) == (["1", "2"], ["", ""])


def test_pruning_follows_no_link_that_the_task_made(cogway, sky):
    wheel = cogway.write("cache/pip/wheel", "mine")
    rows = cogway.write("data/rows", "mine")
    script = (
        f"set -e; ln -s {cogway.folder}/cache ~/.cache; rm -r ~/data; ln -s {rows.parent} ~/data"
    )
    sky.run(task("train", script, file_mounts={"~/data/rows": "data/rows"}))
    assert wheel.read_text() == rows.read_text() == "mine"


def test_secrets_are_not_kept(cogway, sky):
    secret = "hf_0123456789abcdef"
    script = 'echo "$TOKEN" >~/.netrc; echo "token: $TOKEN" >config.yaml'
    result = sky.run(
        task("train", script, secrets={"TOKEN": None}), "--secret", "TOKEN", env={"TOKEN": secret}
    )
    [directory] = result.step("train")["files"]
    assert read_files(directory) == {"home/sky_workdir/config.yaml": "token: ***"}
    assert files_with(secret, cogway.home / "runs") == []
