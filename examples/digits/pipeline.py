"""Trains a network to read handwritten digits, and publishes it if it is good enough."""

from typing import NamedTuple

from kfp import dsl
from kfp.dsl import ClassificationMetrics, Dataset, Input, Metrics, Model, Output

IMAGE = "python:3.15"
PACKAGES = ["scikit-learn>=1.7"]  # The latest release for whichever Python is installed.


@dsl.component(base_image=IMAGE, packages_to_install=PACKAGES)
def prepare(
    seed: int, training: Output[Dataset], validation: Output[Dataset], test: Output[Dataset]
) -> None:
    """Splits the 1,797 images 60/20/20, keeping the digits' proportions."""
    import joblib
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    images, labels = load_digits(return_X_y=True)
    training_rows, held_out = train_test_split(
        range(len(labels)), test_size=0.4, stratify=labels, random_state=seed
    )
    validation_rows, test_rows = train_test_split(
        held_out, test_size=0.5, stratify=labels[held_out], random_state=seed
    )
    splits = [(training, training_rows), (validation, validation_rows), (test, test_rows)]
    for dataset, rows in splits:
        joblib.dump((images[rows] / 16, labels[rows]), dataset.path)  # Pixels run from 0 to 16.
        dataset.metadata["images"] = len(rows)


@dsl.component(base_image=IMAGE, packages_to_install=PACKAGES)
def train(
    training: Input[Dataset],
    validation: Input[Dataset],
    learning_rate: float,
    epochs: int,
    seed: int,
    model: Output[Model],
) -> None:
    """Fits one candidate and scores it on the validation set."""
    import json
    import os

    import joblib
    import numpy
    from sklearn.neural_network import MLPClassifier

    images, labels = joblib.load(training.path)
    network = MLPClassifier(
        hidden_layer_sizes=[64],
        batch_size=32,
        learning_rate_init=learning_rate,
        # A generator, not a number, so that each epoch is shuffled differently.
        random_state=numpy.random.RandomState(seed),
    )
    held_out = joblib.load(validation.path)
    for epoch in range(1, epochs + 1):
        network.partial_fit(images, labels, classes=range(10))
        print(f"epoch {epoch}/{epochs}: loss {network.loss_:.4f}", flush=True)
        point = {"step": epoch, "loss": network.loss_, "validation": network.score(*held_out)}
        with open(os.environ.get("COGWAY_METRICS", os.devnull), "a") as curves:
            print(json.dumps(point), file=curves)

    joblib.dump(network, model.path)
    model.metadata["learning_rate"] = learning_rate
    model.metadata["validation_accuracy"] = network.score(*held_out)


@dsl.component(base_image=IMAGE)
def pick_best(candidates: Input[list[Model]], model: Output[Model]) -> None:
    """Keeps the candidate that did best on the validation set."""
    import shutil

    best = max(candidates, key=lambda candidate: candidate.metadata["validation_accuracy"])
    shutil.copyfile(best.path, model.path)
    model.metadata.update(best.metadata)


@dsl.component(base_image=IMAGE, packages_to_install=PACKAGES)
def evaluate(
    model: Input[Model],
    test: Input[Dataset],
    metrics: Output[Metrics],
    confusion: Output[ClassificationMetrics],
) -> float:
    """Returns the accuracy on images that neither training nor the choice has seen."""
    import joblib
    from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

    images, labels = joblib.load(test.path)
    predictions = joblib.load(model.path).predict(images)
    accuracy = float(accuracy_score(labels, predictions))
    metrics.log_metric("accuracy", accuracy)
    metrics.log_metric("macro_f1", float(f1_score(labels, predictions, average="macro")))
    confusion.log_confusion_matrix(
        list("0123456789"), confusion_matrix(labels, predictions).tolist()
    )
    return accuracy


@dsl.component(base_image=IMAGE)
def publish(model: Input[Model], accuracy: float, release: Output[Model]) -> str:
    """Stands in for an upload to a model registry."""
    import shutil

    shutil.copyfile(model.path, release.path)
    release.metadata.update(model.metadata, test_accuracy=accuracy)
    return "published"


@dsl.component(base_image=IMAGE)
def reject(accuracy: float, min_accuracy: float) -> str:
    """Says why nothing was published."""
    return f"rejected: accuracy {accuracy:.3f} is below {min_accuracy}"


class Results(NamedTuple):
    accuracy: float
    verdict: str
    model: Model


@dsl.pipeline
def digits(
    epochs: int = 20,
    learning_rates: list[float] = [0.0001, 0.001, 0.01, 0.1],  # noqa: B006
    min_accuracy: float = 0.95,
    seed: int = 0,
) -> Results:
    """Sweeps the learning rate, tests the best network and publishes it if it passes."""
    data = prepare(seed=seed)
    with dsl.ParallelFor(learning_rates, name="sweep") as learning_rate:
        candidate = train(
            training=data.outputs["training"],
            validation=data.outputs["validation"],
            learning_rate=learning_rate,
            epochs=epochs,
            seed=seed,
        )
    model = pick_best(candidates=dsl.Collected(candidate.outputs["model"])).outputs["model"]
    accuracy = evaluate(model=model, test=data.outputs["test"]).outputs["Output"]

    with dsl.If(accuracy >= min_accuracy, name="good-enough"):
        published = publish(model=model, accuracy=accuracy)
    with dsl.Else(name="not-good-enough"):
        rejected = reject(accuracy=accuracy, min_accuracy=min_accuracy)

    return Results(accuracy, dsl.OneOf(published.outputs["Output"], rejected.output), model)
