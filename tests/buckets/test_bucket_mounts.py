"""Buckets as folders: SkyPilot's mounts, and /gcs."""

import os
import signal

import pytest
from harness import wait_until
from minio import BOTH_RCLONES, ways
from sky import task
from stage import (
    await_message,
    chain,
    command_lines_with,
    crash,
    kill_launcher_above,
    launcher_above,
    step,
)


def mounted(bucket, script, **fields):
    return task("train", script, file_mounts={"/data": {"source": bucket.uri}}, **fields)


@ways("s3 remote debian", "minio variables debian", "gs remote testbed", "r2 remote testbed")
def test_a_later_task_copies_what_an_earlier_one_wrote_to_a_mount(sky, bucket):
    bucket.write("old", "old")
    write = mounted(
        bucket, "set -e; mkdir /data/new; cat /data/old >/data/new/a; echo er >>/data/old"
    )
    copies = {"/copy": {"source": bucket.uri, "mode": "COPY"}, "~/one": f"{bucket.uri}/new/a"}
    script = "note sees $(paste /copy/old /copy/new/a ~/one); rm -r /copy/*"
    sky.run([write, task("read", script, file_mounts=copies)])
    assert sky.notes("read", "sees") == ["older old old"]
    assert bucket.files() == ["new/a", "old"]
    assert command_lines_with(bucket.name) == []


@BOTH_RCLONES
def test_a_checkpoint_that_is_renamed_into_place_arrives(sky, bucket):
    script = """
        set -e; cd /data; mkdir tmp-1; echo a >tmp-1/model; mv tmp-1 step-1
        echo b >last.tmp; mv last.tmp last; echo c >gone; rm gone; : >empty
    """
    sky.run(mounted(bucket, script))
    assert bucket.files() == ["empty", "last", "step-1/model"]
    assert bucket.read("step-1/model") + bucket.read("last") == "a\nb\n"


@ways("s3 variables debian")
def test_a_named_bucket_is_made_and_filled_once(cogway, sky, bucket):
    bucket.rclone("purge", "")
    for name in ("data/a", "data/deep/#b", "data/skip.log", "lone"):
        cogway.write(name, "sent")
    cogway.write("data/.skyignore", "*.log\n.skyignore")
    mounts = {"/data": {"name": bucket.name, "source": ["data", "lone"]}}
    train = task("train", "is_mended || { echo changed >/data/lone; false; }", file_mounts=mounts)
    assert "will be created" in sky.run(train, status=1).stderr
    sky.mend()
    cogway("resume", "last")
    assert bucket.files() == ["data/a", "data/deep/#b", "lone"]
    assert bucket.read("lone") == "changed\n"


def test_a_copy_of_what_is_not_there_is_found_before_the_run(sky, bucket):
    result = sky.run(task("train", file_mounts={"/data": f"{bucket.uri}/typo"}), status=2)
    assert f"{bucket.uri}/typo" in result.errors[0]["message"]


def test_a_preempted_gang_finds_what_it_saved_in_its_last_moment(sky, bucket):
    script = 'note finds $(cat /data/*); [ "$COGWAY_ATTEMPT" != 1 ] || hold'
    save = "echo $me >/data/$me; exit"
    driver = sky.start(mounted(bucket, script, on_sigterm=save, num_nodes=2))
    for rank in (0, 1):
        sky.await_note(f"train{rank}", "finds")
    os.kill(launcher_above(sky.await_start("train0")), signal.SIGTERM)
    driver.wait()
    assert sky.notes("train1", "finds") == ["", "train0 train1"]


def test_a_second_cancel_leaves_a_slow_upload_and_says_where_its_files_are(cogway, sky, bucket):
    script = "head -c 20M /dev/zero >/data/large"
    driver = sky.start(mounted(bucket, script), env={"RCLONE_BWLIMIT": "100k"})
    sky.await_start("train")
    wait_until(lambda: "uploading 1 file" in cogway.logs("train"), "progress")
    driver.send(signal.SIGINT)
    await_message(driver, "second cancel")
    driver.send(signal.SIGINT)
    driver.wait(130, timeout=20)
    assert "has not reached" in cogway.logs("train")
    assert "never reached their bucket" in cogway("gc", "--older-than", "0s").stderr
    assert any(path.stat().st_size == 20 << 20 for path in cogway.home.rglob("large"))
    assert bucket.files() == []


def test_a_lost_launcher_leaves_no_mount_and_the_bucket_whole(cogway, sky, bucket):
    bucket.write("deep/precious", "rows")
    driver = sky.start(mounted(bucket, "hold"))
    shell = sky.await_start("train")
    assert len(bucket.mounts()) == 1
    crash(driver)
    kill_launcher_above(shell)
    cogway("gc", "--older-than", "0s")
    cogway("cancel", "last", status=None)
    assert bucket.mounts() == command_lines_with(bucket.name) == []
    cogway("gc", "--older-than", "0s")
    assert bucket.files() == ["deep/precious"]


@pytest.mark.parametrize(
    ("before", "message"), [("head -c 20M /dev/zero >/data/a", "has not reached"), (":", "broke")]
)
def test_a_task_whose_mount_died_does_not_succeed(sky, bucket, before, message):
    script = f"{before}; note wrote; hold; echo >/data/b; true"
    driver = sky.start(mounted(bucket, script), env={"RCLONE_BWLIMIT": "100k"})
    sky.await_note("train", "wrote")
    os.kill(bucket.await_rclone("mount"), signal.SIGKILL)
    sky.release_all()
    assert message in driver.wait(1, timeout=20).stderr


@ways("gs remote debian")
def test_a_step_that_names_gcs_has_the_bucket_there(cogway, stage, bucket):
    bucket.write("in", "rows")
    cogway.run(chain(step("copy", f"cp /gcs/{bucket.name}/in /gcs/{bucket.name}/out")))
    assert bucket.read("out") == "rows"
    assert not os.path.exists("/gcs")
