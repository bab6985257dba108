"""Published training pipelines, unchanged, with test programs for their images."""

import hashlib
import os
import signal

import pytest
from harness import REPO, wait_until
from stage import crash, files_with, history, launcher_above

FOLDER = REPO.parent / "shared" / "corpus" / "reference-pipelines"
if not FOLDER.is_dir():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

NANOCHAT = ["-pgcs_bucket=gs://example", "-pproject=example", "-plocation=us-central1"]
PRELUDE = """#!/usr/bin/env python3
import hashlib, json, os, signal, sys, time
from os import environ
from pathlib import Path
options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
"""


def install(cogway, name, code):
    cogway.write(name, PRELUDE + code).chmod(0o755)


def bucket(cogway, name):
    """Returns the folder that stands for it, and the option that says so."""
    folder = cogway.folder / name
    folder.mkdir()
    return folder, f"--bucket=gs://{name}={folder}"


@pytest.fixture(autouse=True)
def one_gpu(cogway):
    (cogway.config / "cogway").mkdir()
    (cogway.config / "cogway/cogway.yaml").write_text("resources: {gpus: [T4]}")


@pytest.mark.parametrize(
    ("file", "step"), [("t5.json", "should-deploy"), ("t5-triton.json", "convert")]
)
def test_loads(cogway, file, step):
    result = cogway.check(FOLDER / file, status=None)
    assert [error for error in result.errors if error["kind"] == "input"] == []
    assert result.step(step)["forecast"] != "skipped"


@pytest.mark.parametrize(
    ("file", "parameters", "expected"),
    [
        ("nanochat.json", NANOCHAT, ["nothing waits for data-download-step"]),
        ("stable-diffusion.json", ["-pbuild_image=true"], []),
        (
            "stable-diffusion.json",
            ["-pbuild_image=maybe"],
            ["no branch runs when the parameter 'build_image'"],
        ),
        (
            "voxceleb.yaml",
            [],
            ["the secret WANDB_API_KEY", "nothing uses the parameter 'test_utterances_list'"],
        ),
        ("t5.json", [], []),
    ],
)
def test_check_finds_their_mistakes(cogway, file, parameters, expected):
    cogway.cut_off_network()
    findings = cogway.check(FOLDER / file, *parameters, status=None).json["findings"]
    found = [f["message"] for f in findings if f["kind"] == "input" and f["severity"] != "note"]
    assert len(found) == len(expected), found
    assert all(words in message for words, message in zip(expected, found, strict=True))


def test_nanochat(cogway):
    cogway.cut_off_network()
    tracking = {"--wandb-run": "dummy", "--vertex-experiment": "", "--vertex-tensorboard": ""}
    batch = {"--device-batch-size": "4"}
    # What each gets apart from the bucket, and what must be there before it.
    steps = {
        "data_download": ({"--num-shards": "20"}, ""),
        "tokenizer": ({}, ""),
        "pretraining": (tracking | batch, "tokenizer"),
        "midtraining": (tracking | batch, "pretraining"),
        "sft": (tracking, "midtraining"),
        "report": ({}, "sft"),
    }
    for name, (arguments, earlier) in steps.items():
        code = f"""
assert options == {arguments | {"--gcs-bucket": "gs://example"}}, options
assert Path("/gcs/example/{earlier}").exists()
is_job = "--wandb-run" in options
assert environ["CUDA_VISIBLE_DEVICES"] == ("0" if is_job else "") and "RANK" not in environ
if is_job:
    assert environ["AIP_MODEL_DIR"] == "gs://example/pipeline_root/model/"
    assert environ["CLOUD_ML_PROJECT_ID"] == "example"
    assert environ["CLOUD_ML_REGION"] == "us-central1"
Path("/gcs/example/{name}").touch()
"""
        install(cogway, f"image/vertex_pipelines/{name}_step.py", code)
    folder, mapping = bucket(cogway, "example")
    arguments = FOLDER / "nanochat.json", *NANOCHAT, "-pdevice_batch_size=4", mapping, "--fit"
    arguments += ("--image=gcr.io/nzp-nanochat/nanochat=host:image",)
    assert len(cogway.run(*arguments).executed) == 6
    assert {path.name for path in folder.iterdir()} == set(steps)
    assert cogway.run(*arguments).executed == set()


GCLOUD = """#!/bin/sh
echo "$1 $2" >>/gcs/example-bucket/gcloud
[ "$1" != builds ] || grep -q example/sd-training:kohya "$4"
"""
DIFFUSION = """
assert (len(options), options["--method"], options["--unet_lr"]) == (14, "kohya_lora", "0.00005")
assert (environ["CUDA_VISIBLE_DEVICES"], environ["CLOUD_ML_PROJECT_ID"]) == ("0", "example-project")
assert "AIP_MODEL_DIR" not in environ
seen = os.listdir(options["--input_storage"])
if Path("/mnt/nfs/model_repo").exists():
    seen += os.listdir("/mnt/nfs/model_repo")
Path(options["--output_storage"]).mkdir()
Path(options["--output_storage"], "lora").write_text(" ".join(seen))
"""


@pytest.mark.parametrize(
    ("file", "build_image"),
    [
        ("stable-diffusion.json", "True"),
        ("stable-diffusion.json", "false"),
        ("stable-diffusion-nfs.json", "true"),
        ("stable-diffusion-nfs.json", "False"),
    ],
)
@pytest.mark.usefixtures("shared_environments")
def test_stable_diffusion(cogway, file, build_image):
    builds = build_image.lower() == "true"
    if not builds:  # The other branch installs its SDK.
        cogway.cut_off_network()
    install(cogway, "trainer/entrypoint", DIFFUSION)
    cogway.write("sdk/bin/gcloud", GCLOUD).chmod(0o755)
    folder, mapping = bucket(cogway, "example-bucket")
    for name in (
        "example-bucket/input_dog_kohya/dog",
        "example-bucket/code/Dockerfile",
        "share/base",
    ):
        cogway.write(name, "")
    images = "--image=example/sd-training=host:trainer", "--image=google/cloud-sdk=host:sdk"
    options = mapping, *images, "--nfs=192.0.2.10:/vol1=share", "--fit"
    done = cogway.run(FOLDER / file, f"-pbuild_image={build_image}", *options)
    assert len(done.executed) == 1 + builds
    assert (folder / "kohya_output/lora").read_text() == "dog" + " base" * ("nfs" in file)
    if builds:
        assert (folder / "gcloud").read_text() == "services enable\nconfig set\nbuilds submit\n"


KEY = "not-a-real-key"
DIGEST = hashlib.md5(KEY.encode()).hexdigest()
EXTRACTOR = """
assert (options["--test_utterances_list"], options["--num-threads"]) == ("vox1_full.txt", "16")
assert "WANDB_API_KEY" not in environ and environ["CUDA_VISIBLE_DEVICES"] == ""
for part in ("test", "train"):
    output = Path(options[f"--output-path-{part}-feats-tar-path"])
    output.parent.mkdir(exist_ok=True)
    output.write_text(f"{options['--run-id']}-{part}.tar.gz")
"""
TRAINER = f"""
run = options["--run-id"]
assert (options["--train_path"], options["--batch_size"]) == (f"{{run}}-train.tar.gz", "750")
assert hashlib.md5(environ["WANDB_API_KEY"].encode()).hexdigest() == "{DIGEST}"
assert environ["CUDA_VISIBLE_DEVICES"] == "0" and os.access("/dev/shm", os.W_OK)
print("logging in with", environ["WANDB_API_KEY"])
checkpoint = Path("/gcs", options["--checkpoint-bucket"], run)
epochs = checkpoint.read_text().split() if checkpoint.exists() else []
for epoch in range(len(epochs), int(options["--max_epoch"])):
    epochs.append(environ["COGWAY_ATTEMPT"])
    checkpoint.write_text(" ".join(epochs))
    if epoch == 1:
        checkpoint.with_name("new").write_text(str(os.getpid()))
        checkpoint.with_name("new").rename(checkpoint.with_name("pid"))
        time.sleep(600)
model = Path(options["--save-model-to"])
model.parent.mkdir(parents=True)
model.write_text(" ".join(epochs))
"""


@pytest.mark.parametrize(
    "file", ["voxceleb.yaml", "voxceleb.tar.gz", "sources/voxceleb_pipeline.py"]
)
@pytest.mark.usefixtures("shared_environments")
def test_voxceleb_goes_on_from_its_checkpoint(cogway, file):
    is_source = file.endswith(".py")
    if not is_source:  # The source needs its SDK installed.
        cogway.cut_off_network()
    install(cogway, "extractor/src/feature_extractor.py", EXTRACTOR)
    install(cogway, "trainer/src/train.py", TRAINER)
    folder, mapping = bucket(cogway, "voxsrc-2020-checkpoints")
    images = {"feature-extractor": "extractor", "trainer": "trainer"}
    options = [
        f"--image=gcr.io/voxsrc-2020-dev-1/{a}=host:{cogway.folder / b}" for a, b in images.items()
    ]
    # The source opens its components by relative paths, and takes the key from its caller.
    place = {"cwd": FOLDER / "sources", "env": {"WANDB_API_KEY": KEY}} if is_source else {}
    driver = cogway.start_run(FOLDER / file, "-pmax_epoch=4", mapping, *options, "--fit", **place)
    wait_until(lambda: (folder / "pid").exists() or driver.process.poll(), "two epochs", 180)
    assert driver.process.poll() is None, driver.stderr
    if file == "voxceleb.tar.gz":
        crash(driver)
        driver = cogway.start("resume", "last", "--json")
    os.kill(launcher_above(int((folder / "pid").read_text())), signal.SIGTERM)
    [model] = driver.wait().step("pytorch-trainer-component")["outputs"].values()
    with open(model["uri"]) as attempts_by_epoch:
        assert attempts_by_epoch.read() == "1 1 2 2"
    assert history(cogway, "pytorch-trainer-component") == ["interrupted", "succeeded"]
    assert "logging in with" in cogway.logs("pytorch-trainer-component")
    assert files_with(KEY, cogway.root) == []
