"""Trains T5 to summarize, and serves it on Vertex AI if it beats the model in service."""

from typing import Any, NamedTuple

from kfp import dsl
from kfp.dsl import ContainerSpec, Dataset, Input, Metrics, Model, Output

IMAGE = "registry.example.com/summarize-trainer:1"
vertex_step = dsl.component(
    base_image="python:3.14",
    packages_to_install=["google-cloud-aiplatform==2.15.0", "rouge-score==0.1.2"],
)


def script(name: str, **options: Any) -> ContainerSpec:
    """Runs trainer/steps/NAME.py with an --option for each keyword."""
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    return ContainerSpec(IMAGE, ["python3", "-m", f"steps.{name}"], words)


@dsl.container_component
def download(
    dataset: str, subset: str, columns: str, limit: int, texts: Output[Dataset]
) -> ContainerSpec:
    return script(
        "download", dataset=dataset, subset=subset, columns=columns, limit=limit, texts=texts.path
    )


@dsl.container_component
def preprocess(texts: Input[Dataset], checkpoint: str, tokens: Output[Dataset]) -> ContainerSpec:
    return script("preprocess", texts=texts.path, checkpoint=checkpoint, tokens=tokens.path)


@dsl.container_component
def train(
    tokens: Input[Dataset],
    checkpoint: str,
    steps: int,
    batch: int,
    rate: float,
    model: Output[Model],
) -> ContainerSpec:
    settings = {"checkpoint": checkpoint, "steps": steps, "batch": batch, "rate": rate}
    return script("train", tokens=tokens.path, model=model.path, **settings)


@dsl.container_component
def convert(model: Input[Model], converted: Output[Model]) -> ContainerSpec:
    return script("convert", model=model.path, converted=converted.path)


@dsl.container_component
def predict(
    texts: Input[Dataset], model: Input[Model], checkpoint: str, answers: Output[Dataset]
) -> ContainerSpec:
    return script(
        "predict", texts=texts.path, model=model.path, checkpoint=checkpoint, answers=answers.path
    )


@vertex_step
def score(answers: Input[Dataset], metrics: Output[Metrics]) -> float:
    """Records ROUGE on the test set, before and after training, and returns ROUGE-L."""
    import json
    from pathlib import Path
    from statistics import mean

    from rouge_score.rouge_scorer import RougeScorer

    rows = json.loads(Path(answers.path).read_text())
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    for prefix, column in [("untrained_", "untrained"), ("", "answer")]:
        scores = [scorer.score(row["summary"], row[column]) for row in rows]
        for kind in scorer.rouge_types:
            metrics.log_metric(prefix + kind, mean(each[kind].fmeasure for each in scores))
    return float(metrics.metadata["rougeL"])


@vertex_step
def gate(
    project: str, location: str, name: str, answers: Input[Dataset], rouge: float, force: bool
) -> str:
    """Has the model in service sit the same test, since its own score may be from other data."""
    import json
    from pathlib import Path
    from statistics import mean

    from google.cloud import aiplatform
    from rouge_score.rouge_scorer import RougeScorer

    aiplatform.init(project=project, location=location)
    endpoints = aiplatform.Endpoint.list(filter=f'display_name="{name}"')
    if force or not endpoints or not endpoints[0].traffic_split:
        print("forced" if force else "no model is in service")
        return "deploy"
    rows, served = json.loads(Path(answers.path).read_text()), []
    for n in range(0, len(rows), 16):
        served += endpoints[0].predict([row["document"] for row in rows[n : n + 16]]).predictions
    scores = map(RougeScorer(["rougeL"]).score, [row["summary"] for row in rows], served)
    to_beat = mean(each["rougeL"].fmeasure for each in scores)
    print(f"ROUGE-L is {rouge:.3f}, and {to_beat:.3f} for the model in service")
    return "deploy" if rouge > to_beat else "hold back"


@vertex_step
def deploy(
    project: str, location: str, name: str, image: str, rouge: float, model: Input[Model]
) -> str:
    """Gives a new version all traffic, and returns its deployment's id. The old one stands by."""
    from google.cloud import aiplatform

    aiplatform.init(project=project, location=location)
    named = f'display_name="{name}"'
    earlier = aiplatform.Model.list(filter=named)
    version = aiplatform.Model.upload(
        display_name=name,
        parent_model=earlier[0].resource_name if earlier else None,
        version_description=f"ROUGE-L {rouge:.3f}",
        artifact_uri=model.uri,
        serving_container_image_uri=image,
        serving_container_command=["python3", "-m", "steps.serve"],
        serving_container_predict_route="/predict",
        serving_container_health_route="/health",
    )
    (endpoint, *_) = aiplatform.Endpoint.list(filter=named) or [aiplatform.Endpoint.create(name)]
    endpoint.deploy(version, machine_type="n1-standard-4", traffic_percentage=100)
    return next(str(key) for key, share in endpoint.traffic_split.items() if share)


@vertex_step
def verify(
    project: str, location: str, name: str, deployment: str, answers: Input[Dataset]
) -> None:
    """Checks that the endpoint answers as the scored model did, or else takes the model off it."""
    import json
    from pathlib import Path

    from google.cloud import aiplatform

    aiplatform.init(project=project, location=location)
    endpoint = aiplatform.Endpoint.list(filter=f'display_name="{name}"')[0]
    if not endpoint.traffic_split.get(deployment):
        raise ValueError("the model has been taken off the endpoint. Start a new run")
    rows = json.loads(Path(answers.path).read_text())[:8]
    try:
        served = endpoint.predict([row["document"] for row in rows]).predictions
        same = sum(text == row["answer"] for text, row in zip(served, rows, strict=True))
        print(f"{same} of {len(rows)} answers are as expected. The first: {served[0]}")
        # Other hardware rounds otherwise, which can tip the choice of a word.
        if same < 0.75 * len(rows):
            raise ValueError("the endpoint does not answer as the scored model did")
    except Exception:
        models = sorted(endpoint.list_models(), key=lambda model: model.create_time)
        others = [model.id for model in models if model.id != deployment]
        endpoint.undeploy(deployment, traffic_split={others[-1]: 100} if others else None)
        raise


@vertex_step
def clean_up(project: str, location: str, name: str, keep_endpoint: bool) -> None:
    """Stops the models that get no traffic, or the whole endpoint."""
    from google.cloud import aiplatform

    aiplatform.init(project=project, location=location)
    endpoint = aiplatform.Endpoint.list(filter=f'display_name="{name}"')[0]
    if not keep_endpoint:
        endpoint.delete(force=True)
        return
    for model in endpoint.list_models():
        if not endpoint.traffic_split.get(model.id):
            endpoint.undeploy(model.id)


class Results(NamedTuple):
    rouge_l: float
    verdict: str


@dsl.pipeline
def summarize(
    dataset: str = "",
    subset: str = "",
    columns: str = "document,summary",
    limit: int = 8000,
    checkpoint: str = "",
    steps: int = 300,
    batch_size: int = 32,
    learning_rate: float = 0.003,
    gpus: int = 0,
    gpu_type: str = "NVIDIA_L4",
    onnx: bool = False,
    force: bool = False,
    keep_endpoint: bool = True,
    project: str = "example",
    location: str = "us-central1",
    name: str = "summarize",
) -> Results:
    """Downloads, tokenizes, trains, scores, gates, converts, deploys, verifies and cleans up."""
    texts = download(dataset=dataset, subset=subset, columns=columns, limit=limit).output
    tokens = preprocess(texts=texts, checkpoint=checkpoint).output
    training = train(
        tokens=tokens, checkpoint=checkpoint, steps=steps, batch=batch_size, rate=learning_rate
    )
    training.set_accelerator_type(gpu_type).set_accelerator_limit(gpus)
    model = training.output
    answers = predict(texts=texts, model=model, checkpoint=checkpoint).output
    rouge = score(answers=answers).outputs["Output"]

    # What these steps do depends on the endpoint's state, so a cached result would be wrong.
    place = {"project": project, "location": location, "name": name}
    verdict = gate(**place, answers=answers, rouge=rouge, force=force)
    verdict.set_caching_options(False)

    def release(model: Model) -> None:
        deployed = deploy(**place, image=IMAGE, rouge=rouge, model=model)
        verified = verify(**place, deployment=deployed.output, answers=answers)
        cleaned = clean_up(**place, keep_endpoint=keep_endpoint)
        for task in (deployed, verified, cleaned.after(verified)):
            task.set_caching_options(False)

    with dsl.If(verdict.output == "deploy", name="passed"):
        with dsl.If(onnx == False, name="as-pytorch"):  # noqa: E712
            release(model)
        with dsl.Else(name="as-onnx"):
            release(convert(model=model).output)

    return Results(rouge, verdict.output)
