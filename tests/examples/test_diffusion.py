"""examples/diffusion."""

import os

import yaml
from PIL import Image

BUCKET = "/gcs/my-diffusion-bucket"


def test_the_lora_learns_a_style_into_a_bucket_or_a_share(cogway, example):
    folder = example("diffusion")

    def local(path):
        return folder / path.replace(BUCKET, "bucket")

    run = cogway.run("pipeline.py", runtime=None, timeout=None)
    scores = cogway.show("last", "report").json["metrics"]
    assert scores["lora_loss"] < scores["base_loss"] / 3
    curves = {each["name"]: each for each in cogway.show("last", "train").json["results"]["curves"]}
    assert curves["loss"]["x"] == list(range(10, 401, 10))
    assert curves["held_out_loss"]["x"] == list(range(0, 401, 80))
    assert (local(run.outputs["lora"]) / "pytorch_lora_weights.safetensors").exists()

    # Two pictures each of something red, green and blue: above on black, below on yellow.
    grid = Image.open(local(run.outputs["samples"]))
    assert grid.size == (6 * 16, 2 * 16)
    for column in range(6):
        assert sum(grid.getpixel((16 * column + 15, 0))) < 100
        red, green, blue = grid.getpixel((16 * column + 15, 16))
        assert min(red, green) > max(180, blue)
        centre = grid.getpixel((16 * column + 8, 24))
        assert centre.index(max(centre)) == column // 2

    assert cogway.run("pipeline.py", runtime=None).executed == {"build", "prepare"}

    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["nfs"] = {"server": "files.invalid", "path": "/vol1", "mount_point": "models"}
    config["parameters"] |= {"output": "/mnt/nfs/models", "steps": 2, "prompts": "a red square"}
    cogway.write("config.yaml", yaml.safe_dump(config))
    for name in ("share", "photos"):
        (folder / name).mkdir()
    for name, colour in {"a.jpg": "red", "b.png": "blue"}.items():
        Image.new("RGB", (40, 30), colour).save(folder / "photos" / name)
    cogway.write("photos/b.txt", "a blue square\n")
    options = "-p", f"images={folder}/photos", "--nfs", "files.invalid:/vol1=share"
    run = cogway.run("pipeline.py", *options, runtime=None)
    assert run.step("base")["cached"]
    assert len(list(folder.glob("share/*/pytorch_lora_weights.safetensors"))) == 1
    data = local(run.step("prepare")["outputs"]["folder"])
    assert [file.read_text() for file in data.glob("training/*.txt")] == ["a blue square"]


def test_nothing_follows_a_failed_build(cogway, example):
    folder = example("diffusion")
    cogway.write("bin/podman", '#!/bin/sh\necho "podman $*"; exit 1').chmod(0o755)
    path = {"PATH": f"{folder}/bin{os.pathsep}{cogway.env['PATH']}"}
    options = "-p", "build_image=true"
    run = cogway.run("pipeline.py", *options, runtime=None, env=path, status=1, timeout=None)
    assert run.executed == {"build"}
    image = yaml.safe_load((folder / "config.yaml").read_text())["image"]
    assert f"podman build --tag {image} {folder}/trainer\n" in cogway.logs("build")
