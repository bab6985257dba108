"""Entrypoints, pulls, and images in the cache key."""

import shutil

import pytest
from kfp import dsl, kubernetes
from stage import adjusted, chain, step


def run(cogway, pipeline, *arguments, **options):
    return cogway.run(pipeline, *arguments, runtime=None, **options)


def version_of(image, name="tell"):
    return step(name, 'note version "$VERSION"', image=image)


def with_pull_policy(component, policy):
    return adjusted(component, lambda task: kubernetes.set_image_pull_policy(task, policy))


@pytest.fixture
def repository(registry, engine, tmp_path):
    return f"{registry}/{engine.name}/{tmp_path.name.strip('_').replace('__', '_')}"


def test_entrypoint_and_command_combine_as_on_kubernetes(cogway, stage, engine):
    image = engine.derive(
        "localhost/testbed/entry:1",
        'ENTRYPOINT ["/bin/echo", "entry"]',
        'CMD ["default"]',
        "WORKDIR /usr/lib",
        "ENV FROM_IMAGE=yes",
    )

    def component(name, **spec):
        def function():
            return dsl.ContainerSpec(image, **spec)

        function.__name__ = name
        return dsl.container_component(function)

    @dsl.pipeline
    def forms():
        component("bare")()
        component("arguments", args=["two words", "--flag"])()
        component("command", command=["sh", "-c"], args=["echo $PWD $FROM_IMAGE"])()

    run(cogway, forms)
    assert cogway.logs("bare") == "entry default\n"
    assert cogway.logs("arguments") == "entry two words --flag\n"
    assert cogway.logs("command") == "/usr/lib yes\n"


def test_a_command_that_the_image_lacks_is_named(cogway, stage, engine):
    @dsl.container_component
    def train():
        return dsl.ContainerSpec(engine.image, ["torchrun"])

    assert "cannot start torchrun" in run(cogway, train, status=1).stderr


def test_a_missing_image_is_pulled_with_progress_before_any_step(cogway, stage, engine, repository):
    image = engine.publish(f"{repository}:1", "ENV VERSION=1")
    file = cogway.compile(chain(step("first"), version_of(image)))
    [note] = cogway.check(file, runtime=None).json["findings"]
    assert "will be pulled" in note["message"]
    assert engine("images", "--quiet", image) == ""

    before_steps = run(cogway, file).stderr.partition("started")[0]
    progress = before_steps.partition(f"pulling {image}\n")[2]
    assert ("Copying" if engine.name == "podman" else "Pulling from") in progress
    assert stage.notes("tell", "version") == ["1"]
    again = run(cogway, file)
    assert (again.executed, "pulling" in again.stderr) == (set(), False)


def test_images_that_cannot_be_had_are_all_named_before_the_run(cogway, stage, repository):
    never = with_pull_policy(version_of(f"{repository}:never", "never"), "Never")
    pipeline = chain(step("first"), version_of(f"{repository}:absent", "absent"), never)
    errors = {error["step"]: error["message"] for error in run(cogway, pipeline, status=2).errors}
    assert f"cannot pull the image {repository}:absent" in errors["absent"]
    assert "pull policy is Never" in errors["never"]
    assert stage.starts == {}


@pytest.mark.parametrize(("tag", "policy"), [("latest", None), ("1", "Always")])
def test_a_tag_that_moved_in_the_registry_causes_a_rerun(
    cogway, stage, engine, repository, tag, policy
):
    image = engine.publish(f"{repository}:{tag}", "ENV VERSION=1")
    tell = version_of(image)
    file = cogway.compile(chain(with_pull_policy(tell, policy) if policy else tell))
    run(cogway, file)
    assert run(cogway, file).executed == set()
    engine.publish(image, "ENV VERSION=2")
    run(cogway, file)
    assert stage.notes("tell", "version") == ["1", "2"]
    assert "image" in cogway("why", "last", "tell").stdout


def test_a_latest_that_the_user_built_is_not_replaced(cogway, stage, engine, repository):
    image = engine.publish(f"{repository}:latest", "ENV VERSION=published")
    file = cogway.compile(chain(version_of(image)))
    run(cogway, file)
    engine.derive(image, "ENV VERSION=mine")
    run(cogway, file)
    assert stage.notes("tell", "version") == ["published", "mine"]


def test_a_tag_that_moves_during_a_run_changes_only_the_next_run(cogway, stage, engine):
    image = engine.derive("localhost/testbed/moving:1", "ENV VERSION=1")
    file = cogway.compile(chain(step("first", "hold", image=image), version_of(image)))
    driver = cogway.start_run(file, runtime=None)
    stage.await_start("first")
    engine.derive(image, "ENV VERSION=2")
    stage.release("first")
    driver.wait()
    assert run(cogway, file).executed == {"first", "tell"}
    assert stage.notes("tell", "version") == ["1", "2"]


def test_podman_is_tried_first_and_then_docker(cogway, stage, engine, podman, docker):
    cogway.env |= podman.variables | docker.variables
    stage.configure(containers={"arguments": [f"--volume={stage.folder}:{stage.folder}"]})
    if engine is docker:
        for program in ("docker", "sh"):
            link = cogway.folder / "bin" / program
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(shutil.which(program))
        cogway.env["PATH"] = str(cogway.folder / "bin")
    driver = cogway.start_run(chain(step("train", "hold")), runtime=None)
    stage.await_start("train")
    assert len(engine.containers()) == 1
    stage.release("train")
    driver.wait()
