"""The environments that Python components run in on the host."""

import importlib.metadata
import json
import os
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl

VERSION = f"3.{sys.version_info.minor}"
IMAGE = f"python:{VERSION}-slim"
BUILDING = "building a Python environment"


class Index:
    """A package index in a folder."""

    def __init__(self, folder):
        self.folder = folder

    def publish(self, name, version, requires=None, content=None):
        project = self.folder / name
        project.mkdir(parents=True, exist_ok=True)
        path, info = project / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += f"Requires-Dist: {requires}\n" if requires else ""
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = {content or version!r}")
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        links = (f'<a href="{file.name}">{file.name}</a>' for file in project.glob("*.whl"))
        (project / "index.html").write_text("".join(links))
        return path

    def component(self, function, *packages):
        return dsl.component(
            function,
            base_image=IMAGE,
            packages_to_install=list(packages),
            pip_index_urls=[self.folder.as_uri()],
            pip_trusted_hosts=[],
            install_kfp_package=False,
        )


@pytest.fixture
def index(cogway):
    return Index(cogway.folder / "index")


def version_of_greeting() -> str:
    import greeting

    return greeting.VERSION


def where(n: int = 0) -> str:
    import sys

    return sys.prefix


def test_an_environment_is_built_once_for_all_steps_and_runs(cogway):
    step = dsl.component(where, base_image=IMAGE)

    @dsl.pipeline
    def twice(n: int) -> list[str]:
        with dsl.ParallelFor([1, 2]):
            task = step(n=n)
        return dsl.Collected(task.output)

    file = cogway.compile(twice)
    plan = cogway.check(file, "-p", "n=1", runtime=None)
    assert plan.json["steps"][0]["where"].startswith(f"host, Python {VERSION}")
    assert BUILDING not in plan.stderr

    started = [cogway.start_run(file, "-p", f"n={n}", runtime=None) for n in (1, 2)]
    runs = [run.wait() for run in started] + [cogway.run(file, "-p", "n=3", runtime=None)]
    assert sum(run.stderr.count(BUILDING) for run in runs) == 1
    [prefix] = {prefix for run in runs for prefix in run.outputs["Output"]}
    assert Path(prefix).is_relative_to(cogway.home)


def test_packages_stay_as_resolved_until_gc_and_then_change_the_key(cogway, index):
    step = index.component(version_of_greeting, "greeting")
    index.publish("greeting", "1")
    assert cogway.run(step).outputs == {"Output": "1"}

    index.publish("greeting", "2")
    assert cogway.run(step).executed == set()

    cogway("gc", "--environments")
    assert cogway.run(step).outputs == {"Output": "2"}
    assert "the packages changed" in cogway("why", "last", "version-of-greeting").stdout


def test_the_sdks_preamble_does_not_run(cogway, index):
    step = index.component(version_of_greeting, str(index.publish("greeting", "1")))
    cogway.run(step)
    # pip would stop at this option.
    assert cogway.run(step, "--env", "PIP_RETRIES=none").executed == {"version-of-greeting"}


def test_a_pin_holds_for_a_package_that_is_only_depended_on(cogway, index):
    index.publish("greeting", "1")
    index.publish("greeting", "2")
    index.publish("wrapper", "1", requires="greeting>=2")
    step = index.component(version_of_greeting, "wrapper")
    assert cogway.run(step).outputs == {"Output": "2"}
    assert cogway.run(step, "--pin", "Greeting==1").outputs == {"Output": "1"}
    assert "greeting==2 -> greeting==1" in cogway("why", "last", "version-of-greeting").stdout


def test_a_package_that_cannot_be_installed_stops_the_run_before_any_step(cogway, index):
    index.publish("greeting", "1")
    step = index.component(version_of_greeting, "greeting==9")
    [error] = cogway.run(step, status=2).errors
    assert (error["kind"], error["step"]) == ("environment", "version-of-greeting")
    assert "greeting==9" in error["message"]
    assert "--pin" in error["message"]
    assert cogway.runs() == []
    assert cogway.run(step, "--pin", "greeting==1").outputs == {"Output": "1"}


def test_a_step_that_calls_pip_changes_nothing_for_later_steps(cogway, index):
    @dsl.component(base_image=IMAGE)
    def install(wheel: str) -> str:
        import subprocess
        import sys

        subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", wheel], check=True)
        code = "import greeting; print(greeting.VERSION, end='')"
        return subprocess.check_output([sys.executable, "-c", code], text=True)

    @dsl.component(base_image=IMAGE)
    def importable() -> list:
        import importlib.util

        return [name for name in ("kfp", "greeting", "pytest") if importlib.util.find_spec(name)]

    wheel = index.publish("greeting", "1")
    assert cogway.run(install, "-p", f"wheel={wheel}").outputs == {"Output": "1"}
    assert cogway.run(importable).outputs == {"Output": ["kfp"]}


def test_pips_own_settings_serve_a_machine_with_no_index(cogway, index):
    wheels = index.publish("greeting", "1").parent
    sdk = importlib.metadata.distribution("kfp")
    with zipfile.ZipFile(wheels / f"kfp-{sdk.version}-py3-none-any.whl", "w") as wheel:
        for file in sdk.files:
            if file.suffix != ".pyc" and ".." not in file.parts:
                wheel.write(file.locate(), file)
    settings = cogway.write("pip.conf", f"[global]\nno-index = true\nfind-links = {wheels}\n")
    env = {"PIP_CONFIG_FILE": settings, "PIP_FIND_LINKS": None, "UV_CACHE_DIR": cogway.root / "uv"}
    step = dsl.component(version_of_greeting, base_image=IMAGE, packages_to_install=["greeting"])
    assert cogway.run(step, env=env).outputs == {"Output": "1"}


def test_check_says_when_the_images_python_is_not_to_be_had(cogway):
    step = dsl.component(where, base_image="python:3.99")
    [finding] = cogway.check(step, env={"UV_PYTHON_DOWNLOADS": "never"}).json["findings"]
    assert finding["severity"] != "error"
    assert "3.99" in finding["message"]


def test_a_mapped_folders_own_python_is_used_and_nothing_is_installed(cogway):
    cogway.write("code/.venv/bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"').chmod(0o755)
    step = dsl.component(where, base_image="team/trainer", packages_to_install=["./absent"])
    result = cogway.run(step, "--image", "team/trainer=host:code")
    assert result.outputs == {"Output": sys.prefix}
    assert BUILDING not in result.stderr


def copy_twice(data: dsl.Input[dsl.Dataset], result: dsl.Output[dsl.Dataset]) -> str:
    import sys

    import kfp

    with open(data.path) as source, open(result.path, "w") as target:
        target.write(source.read() * 2)
    return f"kfp {kfp.__version__} on 3.{sys.version_info.minor}"


def expose_interpreters(cogway, *interpreters):
    """Makes `interpreters` the only installed Pythons."""
    directory = cogway.root / "interpreters"
    directory.mkdir()
    for program in (*interpreters, *map(shutil.which, ("sh", "mktemp", "uv", "bwrap"))):
        (directory / Path(program).name).symlink_to(program)
    empty = str(cogway.root / "empty")
    cogway.env |= {"PATH": str(directory), "PYENV_ROOT": empty, "UV_PYTHON_INSTALL_DIR": empty}


CURRENT_PYTHON = Path(sys.executable).resolve()
# The last version with distutils, which kfp 2.4 imports.
PYTHON_3_11 = Path("/usr/bin/python3.11")


@pytest.mark.skipif(not PYTHON_3_11.exists(), reason="needs Debian 12's Python")
@pytest.mark.parametrize("image_version", ["3.11", "3.14"])
def test_old_sdk_gets_a_supported_python_and_its_artifacts(cogway, image_version):
    expose_interpreters(cogway, CURRENT_PYTHON, PYTHON_3_11)
    step = dsl.component(copy_twice, base_image=f"python:{image_version}")
    cogway.write("rows", "ab")
    outputs = cogway.run(step, "-p", "data=rows", "--pin", "kfp==2.4.0").outputs
    assert outputs["Output"] == "kfp 2.4.0 on 3.11"
    assert Path(outputs["result"]["uri"]).read_text() == "abab"


@pytest.mark.parametrize(
    ("image_version", "expected_fix"), [(VERSION, "--pin kfp=="), ("3.9", "install Python 3.9")]
)
def test_sdk_without_a_supported_python_is_rejected_before_the_run(
    cogway, image_version, expected_fix
):
    expose_interpreters(cogway, CURRENT_PYTHON)
    step = dsl.component(copy_twice, base_image=f"python:{image_version}")
    cogway.write("rows", "ab")
    (error,) = cogway.run(step, "-p", "data=rows", "--pin", "kfp==2.4.0", status=2).errors
    assert "No module named 'distutils'" in error["message"]
    assert expected_fix in error["message"]
    assert cogway.runs() == []


def test_a_machine_with_only_python_gets_uv_and_the_sdk_by_itself(cogway):
    venv.create(cogway.root / "bare", symlinks=True)
    tools = cogway.root / "bare/bin"
    for name in ("sh", "mktemp"):
        (tools / name).symlink_to(shutil.which(name))
    source = f"""\
import sys
from kfp import dsl, kubernetes

@dsl.component(base_image="{IMAGE}")
def compiled_by(prefix: str) -> str:
    return prefix

@dsl.pipeline
def bare() -> str:
    return compiled_by(prefix=sys.prefix).output
"""
    cogway.write("p.py", source)
    # Another home hides a uv in ~/.local/bin, but need not cost the downloads.
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    env = {"PATH": tools, "HOME": cogway.root, "XDG_CACHE_HOME": cache}
    result = cogway.run("p.py", runtime=None, env=env)
    assert "installing uv" in result.stderr
    assert Path(result.outputs["Output"]).is_relative_to(cogway.home)


SHOW_GREETING = "run: python -c \"import greeting; print('greeting', greeting.VERSION)\""


def test_a_requirements_file_gives_one_environment_however_it_is_saved(cogway, index):
    index.publish("greeting", "1.0")
    index.publish("greeting", "2.0")
    task, address = cogway.write("task.yaml", SHOW_GREETING), index.folder.as_uri()
    cogway.write("a/requirements.txt", f"--index-url {address}\ngreeting==1.0\n")
    assert BUILDING in cogway.run(task, "--requirements", "a/requirements.txt").stderr
    assert "greeting 1.0" in cogway.logs("task")

    cogway.write("b/requirements.txt", f"\ufeff--index-url {address}\r\n# x\r-r more.txt\r\n")
    cogway.write("b/more.txt", "  greeting==1.0  # pinned")
    cogway.write("cogway.yaml", "requirements: b/requirements.txt")
    assert BUILDING not in cogway.run(task).stderr
    cogway.write("b/more.txt", "greeting==2.0")
    cogway.run(task)
    assert "greeting 2.0" in cogway.logs("task")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("-r requirements.txt", "include itself"),
        ("-r nothing.txt", "nothing.txt"),
        ("six".encode("utf-16"), "UTF-8"),
        ("six=1", "Fix the requirements file"),
    ],
)
def test_a_bad_requirements_file_starts_nothing(cogway, content, cause):
    cogway.write("requirements.txt", content)
    task = cogway.write("task.yaml", SHOW_GREETING)
    assert cause in cogway.run(task, "--requirements", "requirements.txt", status=2).stderr


def test_the_users_own_environment_is_used_watched_and_never_written(cogway, index):
    own = cogway.folder / "own"
    venv.create(own)
    packages = next(own.glob("lib/*/site-packages"))
    step = index.component(version_of_greeting, "greeting==1.0")
    refusal = cogway.run(step, "--python", own, status=2).stderr
    assert f"{own}/bin/python3 -m pip install greeting==1.0 kfp" in refusal
    assert "bin/python3" in cogway.run(step, "--python", cogway.folder, status=2).stderr

    # The SDK comes from these tests' environment, and the greeting from an editable project.
    source = cogway.write("project/greeting.py", "VERSION = 'first'").parent
    sdk = importlib.metadata.distribution("kfp").locate_file("")
    (packages / "more.pth").write_text(f"{sdk}\n{source}\n")
    info = packages / "greeting-1.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: greeting\nVersion: 1.1\n")
    origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
    (info / "direct_url.json").write_text(json.dumps(origin))

    first = cogway.run(step, "--python", own / "bin/python")
    assert (first.outputs["Output"], BUILDING in first.stderr) == ("first", False)
    assert "greeting 1.1, which stands in for greeting==1.0" in first.stderr
    assert not cogway.run(step, "--python", own).executed
    cogway.write("project/greeting.py", "VERSION = 'the second'")
    assert cogway.run(step, "--python", own).outputs["Output"] == "the second"
    (info / "direct_url.json").unlink()  # As older editable installs have it.
    cogway.run(step, "--python", own)
    cogway.write("project/greeting.py", "VERSION = 'the third one'")
    assert cogway.run(step, "--python", own).outputs["Output"] == "the third one"
    (info / "METADATA").write_text("Name: greeting\nVersion: 1.2\n")
    assert cogway.run(step, "--python", own).executed

    cogway.run(cogway.write("task.yaml", f"run: touch {packages}/new"), "--python", own)
    assert not (packages / "new").exists()


@pytest.mark.parametrize("place", ["mapped folder", "own machine"])
def test_only_the_libraries_bytecode_is_kept(cogway, index, place):
    index.publish("greeting", "1.0")
    cogway.write("requirements.txt", f"--index-url {index.folder.as_uri()}\ngreeting\n")
    cogway.write("cogway.yaml", "{requirements: requirements.txt, images: {alpine: 'host:code'}}")
    script = "python -v -c 'import greeting, mine; print(\"said\", mine.WORD)'"
    task = cogway.write("task.yaml", json.dumps({"workdir": "code", "run": script}))
    for word, origin in (("one", "from /"), ("two", "from '/")):
        os.utime(cogway.write("code/mine.py", f"WORD = '{word}'"), (1, 1))
        cogway.run(task if place == "own machine" else shell("task", script))
        log = cogway.logs("task")
        assert f"said {word}" in log
        lines = [line for line in log.splitlines() if "code object" in line and "greeting" in line]
        assert len(lines) == 1 and origin in lines[0]
    assert os.listdir(cogway.folder / "code") == ["mine.py"]


@pytest.mark.parametrize(
    "line",
    [
        "./my wheels[1]/{name} ; python_version >= '3.8'",
        "greeting @ {url}",
        "greeting @ ./plain/{name}",
        "file:plain/{name}",
        "# from C:\\work\\\n${{WHEELS}}/{name}",
    ],
)
def test_a_listed_wheel_that_changes_is_installed_anew(cogway, index, line):
    task = cogway.write("task.yaml", SHOW_GREETING)
    for word in ("1.0", "changed"):
        wheel = index.publish("greeting", "1.0", content=word)
        for folder in ("plain", "my wheels[1]"):
            url = cogway.write(f"{folder}/{wheel.name}", wheel.read_bytes()).as_uri()
        cogway.write("listed.txt", line.format(name=wheel.name, url=url))
        cogway.run(task, "--requirements", "listed.txt", env={"WHEELS": cogway.folder / "plain"})
        assert f"greeting {word}" in cogway.logs("task")


def test_a_listed_project_that_changes_is_built_anew(cogway):
    setup = "import setuptools; setuptools.setup(name='greeting', py_modules=['greeting'])"
    cogway.write("project/setup.py", setup)
    cogway.write("listed.txt", "-e ./project")
    for word in ("old", "newer"):
        cogway.write("project/greeting.py", f"VERSION = {word!r}")
        cogway.run(cogway.write("task.yaml", SHOW_GREETING), "--requirements", "listed.txt")
        assert f"greeting {word}" in cogway.logs("task")


def test_constraints_count_however_deep_they_lie(cogway, index):
    cogway.write("listed.txt", f"-i {index.folder.as_uri()}\n-c limits/a.txt\ngreeting")
    cogway.write("limits/a.txt", "--constraint=b.txt\nabsent==1")
    for version in ("2.0", "1.0"):
        index.publish("greeting", version)
        cogway.write("limits/b.txt", f"greeting=={version}")
        cogway.run(cogway.write("task.yaml", SHOW_GREETING), "--requirements", "listed.txt")
        assert f"greeting {version}" in cogway.logs("task")
