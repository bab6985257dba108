"""Trains a LoRA for Stable Diffusion on a folder of pictures, and draws with it."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml
from google_cloud_pipeline_components.v1.custom_job import CustomTrainingJobOp
from kfp import dsl
from kfp.dsl import HTML, Metrics, Model, Output, OutputPath

HERE = Path(__file__).resolve().parent
CONFIG = yaml.safe_load((HERE / "config.yaml").read_text())
IMAGE, DEFAULTS = CONFIG["image"], CONFIG["parameters"]


@dsl.component(base_image="python:3.15")
def build(wanted: bool, push: bool, image: str, context: str) -> str:
    """Builds the image with this machine's podman or Docker, and returns its id.

    It is no `dsl.If`, because steps outside one cannot wait for a step inside.
    """
    import os
    import pwd
    import shutil
    import subprocess

    if not wanted:
        return ""
    engine = shutil.which("podman") or shutil.which("docker")
    if engine is None:
        raise SystemExit("build_image needs podman or Docker")
    # A step's home is temporary, while the engine keeps images and logins in the user's.
    variables = os.environ | {"HOME": pwd.getpwuid(os.getuid()).pw_dir}
    subprocess.run([engine, "build", "--tag", image, context], env=variables, check=True)
    if push:
        subprocess.run([engine, "push", image], env=variables, check=True)
    inspect = [engine, "images", "--quiet", "--no-trunc", image]
    return subprocess.check_output(inspect, env=variables, text=True).strip()


def step(module: str, **options: Any) -> dsl.ContainerSpec:
    arguments = [dsl.ConcatPlaceholder([f"--{name}=", value]) for name, value in options.items()]
    return dsl.ContainerSpec(IMAGE, ["python", "-m", f"steps.{module}"], arguments)


@dsl.container_component
def prepare(
    built: str,
    images: str,
    caption: str,
    resolution: int,
    datasets: str,
    folder: OutputPath(str),  # type: ignore[valid-type]
) -> dsl.ContainerSpec:
    options = {"images": images, "caption": caption, "resolution": resolution}
    return step("prepare", **options, datasets=datasets, echo=folder)


@dsl.container_component
def base(
    built: str,
    name: str,
    model: Output[Model],
    folder: OutputPath(str),  # type: ignore[valid-type]
) -> dsl.ContainerSpec:
    """A custom job takes no artifacts, so the folder of `model` is also given as a string."""
    return step("base", name=name, out=model.path, echo=folder)


@dsl.component(base_image="python:3.15")
def folder_of(job: str, parent: str) -> str:
    """Where a custom job left its results."""
    import json

    job_id = json.loads(job)["resources"][0]["resourceUri"].rpartition("/")[2]
    return f"{parent}/{job_id}"


@dsl.component(base_image="python:3.15")
def report(samples: str, prompts: str, page: Output[HTML], metrics: Output[Metrics]) -> str:
    """Shows the pictures and the held-out losses, and returns the pictures' file."""
    import base64
    import html
    import json
    from pathlib import Path

    for name, value in json.loads(Path(samples, "scores.json").read_text()).items():
        metrics.log_metric(name, value)
    grid = Path(samples, "samples.png")
    Path(page.path).write_text(
        f"<p>{html.escape(prompts)}<p>Above, the base model; below, with the LoRA.<p>"
        '<img style="width: 100%; image-rendering: pixelated" '
        f'src="data:image/png;base64,{base64.b64encode(grid.read_bytes()).decode()}">'
    )
    return str(grid)


class Results(NamedTuple):
    lora: str
    samples: str


@dsl.pipeline
def diffusion(
    build_image: bool = False,
    push_image: bool = False,
    base_model: str = DEFAULTS["base_model"],
    images: str = DEFAULTS["images"],
    caption: str = DEFAULTS["caption"],
    prompts: str = DEFAULTS["prompts"],
    guidance: float = float(DEFAULTS["guidance"]),
    output: str = DEFAULTS["output"],
    resolution: int = DEFAULTS["resolution"],
    rank: int = DEFAULTS["rank"],
    steps: int = DEFAULTS["steps"],
    batch: int = DEFAULTS["batch"],
    learning_rate: float = float(DEFAULTS["learning_rate"]),  # To YAML, 1e-4 is a string.
    machine_type: str = DEFAULTS["machine_type"],
    accelerator_type: str = DEFAULTS["accelerator_type"],
    accelerator_count: int = DEFAULTS["accelerator_count"],
    bucket: str = DEFAULTS["bucket"],
    project: str = DEFAULTS["project"],
    location: str = DEFAULTS["location"],
) -> Results:
    """config.yaml says what the parameters mean."""

    def job(name: str, parent: str, **options: Any) -> Any:
        """Runs a module as a custom job, and returns its folder under `parent`."""
        arguments = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        pool = {
            "replica_count": 1,
            "machine_spec": {
                "machine_type": machine_type,
                "accelerator_type": accelerator_type,
                "accelerator_count": accelerator_count,
            },
            "container_spec": {
                "image_uri": IMAGE,
                "command": ["python", "-m", f"steps.{name}"],
                "args": [f"--output={parent}", *arguments],
            },
            "nfs_mounts": [CONFIG["nfs"]] if CONFIG["nfs"] else [],
        }
        task = CustomTrainingJobOp(
            project=project, location=location, display_name=name, worker_pool_specs=[pool]
        ).set_display_name(name)
        found = folder_of(job=task.outputs["gcp_resources"], parent=parent)
        return found.set_display_name(f"{name}-folder").output

    # No cache sees into a folder, so `build` and `prepare` always run. Their results only change
    # with the content. `built` makes a step wait for the image, as `.after()` would, but keeps it
    # cached.
    image = build(wanted=build_image, push=push_image, image=IMAGE, context=str(HERE / "trainer"))
    built = image.set_caching_options(False).output
    pictures = {"images": images, "caption": caption, "resolution": resolution}
    data = prepare(built=built, datasets=f"/gcs/{bucket}/data", **pictures)
    data.set_caching_options(False)
    model = base(built=built, name=base_model).outputs["folder"]

    sizes = {"rank": rank, "steps": steps, "batch": batch, "learning_rate": learning_rate}
    lora = job("train", output, base=model, data=data.outputs["folder"], **sizes)
    wishes = {"prompts": prompts, "guidance": guidance, "resolution": resolution}
    samples = job("sample", f"/gcs/{bucket}/samples", base=model, lora=lora, **wishes)
    return Results(lora, report(samples=samples, prompts=prompts).outputs["Output"])
