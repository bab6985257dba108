"""What a step in a container read and wrote in its mounts, and the packages that it installs."""

import shutil
import zipfile
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import OutputPath


@pytest.mark.parametrize("user", ["root", "1234"])
def test_bucket_files_are_validated_by_what_was_read(cogway, stage, engine, user):
    image = engine.derive(f"localhost/testbed/as-{user}:1", f"USER {user}")
    script = 'cd /gcs/data && cat "$(cat manifest)" | tee copy >"$out"'
    copy = shell("copy", script, image=image, out=OutputPath(str))

    def run():
        result = cogway.run(copy, "--bucket", "gs://data=bucket", runtime=None)
        return result.outputs["out"], bool(result.executed)

    cogway.write("bucket/manifest", "rows").parent.chmod(0o777)
    cogway.write("bucket/rows", "old")
    assert run() == ("old", True)
    cogway.write("bucket/unrelated", "")
    assert run() == ("old", False)
    (cogway.folder / "bucket/copy").unlink()
    assert run() == ("old", True)
    (cogway.folder / "bucket/copy").unlink()
    cogway.write("bucket/rows", "new")
    assert run() == ("new", True)


def test_setuid_program_gets_its_privileges(cogway, stage, engine):
    image = engine.derive("localhost/testbed/as-1234:1", "USER 1234")
    Path(shutil.copy("/usr/bin/id", stage.folder)).chmod(0o4755)
    identify = shell("identify", '"$STAGE/id" -u >"$out"', image=image, out=OutputPath(int))
    assert cogway.run(identify, runtime=None).outputs == {"out": 0}


def test_new_release_of_an_unpinned_package_is_a_miss(cogway, stage):
    project = cogway.folder / "index/greeting"
    project.mkdir(parents=True)

    def publish(version):
        name, info = f"greeting-{version}-py3-none-any.whl", f"greeting-{version}.dist-info"
        with zipfile.ZipFile(project / name, "w") as wheel:
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: greeting\nVersion: {version}"
            )
        with (project / "index.html").open("a") as page:
            page.write(f'<a href="{name}">{name}</a>')

    def greet():
        pass

    index_urls = [project.parent.as_uri()]
    component = dsl.component(
        greet,
        base_image="alpine",
        packages_to_install=["greeting"],
        pip_index_urls=index_urls,
        pip_trusted_hosts=[],
    )
    # The image has neither pip nor the SDK, so a stand-in for Python does their work.
    (stage.folder / "python3").write_text("#!/bin/sh\n")
    (stage.folder / "python3").chmod(0o755)
    path = f"PATH={stage.folder}:/usr/bin:/bin"
    for version, executed in [(1, {"greet"}), (1, set()), (2, {"greet"})]:
        publish(version)
        assert cogway.run(component, "--env", path, runtime=None).executed == executed
    assert "greeting==1 -> greeting==2" in cogway("why", "last", "greet").stdout
