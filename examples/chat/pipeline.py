"""Trains a chat model from nothing: a tokenizer, pretraining, midtraining and SFT."""

from typing import Any, NamedTuple

from google_cloud_pipeline_components.v1.custom_job import CustomTrainingJobOp
from kfp import dsl
from kfp.dsl import Dataset, Input, Markdown, Metrics, Model, Output, OutputPath

# Built from trainer/. Here cogway.yaml lets that folder stand for it.
IMAGE = "us-central1-docker.pkg.dev/my-project/training/chat:1"


def step(module: str, **options: Any) -> dsl.ContainerSpec:
    arguments = [dsl.ConcatPlaceholder([f"--{name}=", value]) for name, value in options.items()]
    return dsl.ContainerSpec(IMAGE, ["python", "-m", f"steps.{module}"], arguments)


@dsl.container_component
def download(texts: str, chats: str, shards: int, data: Output[Dataset]) -> dsl.ContainerSpec:
    return step("download", texts=texts, chats=chats, shards=shards, out=data.path)


@dsl.container_component
def tokenizer(
    data: Input[Dataset],
    vocabulary: int,
    tokens: Output[Dataset],
    folder: OutputPath(str),  # type: ignore[valid-type]
) -> dsl.ContainerSpec:
    """A custom job takes no artifacts, so the folder of `tokens` is also given as a string."""
    return step("tokenizer", shards=data.path, vocabulary=vocabulary, out=tokens.path, echo=folder)


@dsl.component(base_image="python:3.15")
def model_of(job: str, jobs: str) -> str:
    """Where a custom job left its model."""
    import json

    job_id = json.loads(job)["resources"][0]["resourceUri"].rpartition("/")[2]
    return f"{jobs}/{job_id}/model"


@dsl.container_component
def report(
    tokens: Input[Dataset],
    pretrain: str,
    midtrain: str,
    sft: str,
    page: Output[Markdown],
    model: Output[Model],
    scores: OutputPath(dict),  # type: ignore[valid-type]
) -> dsl.ContainerSpec:
    stages = {"pretrain": pretrain, "midtrain": midtrain, "sft": sft}
    outputs = {"report": page.path, "model": model.path, "scores": scores}
    return step("report", tokens=tokens.path, **stages, **outputs)


@dsl.component(base_image="python:3.15")
def record(scores: dict, metrics: Output[Metrics]) -> float:  # type: ignore[type-arg]
    """Makes metrics of the scores, by which runs can be compared."""
    for stage, values in scores.items():
        for name, value in values.items():
            metrics.log_metric(f"{stage}_{name}", value)
    return float(scores["sft"]["exact"])


class Results(NamedTuple):
    exact: float
    report: Markdown
    model: Model


@dsl.pipeline
def chat(
    texts: str = "",
    chats: str = "",
    shards: int = 2,
    vocabulary: int = 1024,
    layers: int = 2,
    width: int = 64,
    context: int = 24,
    batch: int = 32,
    learning_rate: float = 0.003,
    pretrain_steps: int = 1200,
    midtrain_steps: int = 200,
    sft_steps: int = 50,
    machine_type: str = "n1-standard-4",
    accelerator_type: str = "ACCELERATOR_TYPE_UNSPECIFIED",
    accelerator_count: int = 0,
    bucket: str = "my-chat-bucket",
    project: str = "my-project",
    location: str = "us-central1",
) -> Results:
    """Without `texts` and `chats`, it learns about an invented town."""
    data = download(texts=texts, chats=chats, shards=shards).outputs["data"]
    tokens = tokenizer(data=data, vocabulary=vocabulary)
    jobs = f"/gcs/{bucket}/jobs"

    def train(stage: str, steps: int, *arguments: str) -> Any:
        pool = {
            "replica_count": 1,
            "machine_spec": {
                "machine_type": machine_type,
                "accelerator_type": accelerator_type,
                "accelerator_count": accelerator_count,
            },
            "container_spec": {
                "image_uri": IMAGE,
                "command": ["python", "-m", "steps.train", stage],
                "args": [
                    f"--tokens={tokens.outputs['folder']}",
                    f"--jobs={jobs}",
                    f"--steps={steps}",
                    f"--batch={batch}",
                    f"--learning-rate={learning_rate}",
                    *arguments,
                ],
            },
        }
        job = CustomTrainingJobOp(
            project=project, location=location, display_name=stage, worker_pool_specs=[pool]
        ).set_display_name(stage)
        found = model_of(job=job.outputs["gcp_resources"], jobs=jobs)
        return found.set_display_name(f"{stage}-model").output

    size = f"--layers={layers}", f"--width={width}", f"--context={context}"
    base = train("pretrain", pretrain_steps, *size)
    mid = train("midtrain", midtrain_steps, f"--previous={base}")
    tuned = train("sft", sft_steps, f"--previous={mid}")

    final = report(tokens=tokens.outputs["tokens"], pretrain=base, midtrain=mid, sft=tuned)
    exact = record(scores=final.outputs["scores"]).outputs["Output"]
    return Results(exact, final.outputs["page"], final.outputs["model"])
