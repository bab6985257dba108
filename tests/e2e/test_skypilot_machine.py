"""What a SkyPilot task on the host has to itself, and what it is given of the caller's files."""

import os
import zipfile

from sky import Sky, task
from stage import command_lines_with
from test_ordinary_user import cogway as ordinary_cogway  # noqa: F401


def test_setup_leaves_files_for_run_but_not_its_shell(cogway, sky):
    setup = """
        export LOST=1; echo 'export KEPT=1; greet() { echo hi; }' >>~/.bashrc
        touch made; cd /; false; note rank $SKYPILOT_SETUP_NODE_RANK
    """
    run = 'false; note sees "${LOST-no}" $KEPT $(greet) $(ls) ${PWD#$HOME} $SKYPILOT_USER'
    sky.run(task("train", run, setup), env={"USER": None})
    assert sky.notes("train", "rank") == ["0"]
    user = os.popen("id -un").read().strip()
    assert sky.notes("train", "sees") == [f"no 1 hi made /sky_workdir {user}"]
    assert not (cogway.root / ".bashrc").exists()


def test_a_failed_setup_is_named_and_nothing_runs(sky):
    result = sky.run(task("train", setup="echo no compiler >&2; exit 3"), status=1)
    assert "no compiler" in result.stderr
    assert "setup failed with exit status 3" in result.stderr
    assert not sky.starts


def test_the_scripts_are_on_no_command_line(cogway, sky):
    """A script that ends its server by name would otherwise end itself."""
    server = f"server-{os.getpid()}.py"
    driver = sky.start(
        task("train", f"note left $(env | grep -c {server[:-1]}[y]) # {server}\nhold")
    )
    assert sky.await_note("train", "left") == "0"
    assert command_lines_with(server) == []
    sky.release_all()
    driver.wait()


def assert_system_is_out_of_reach(cogway, sky, *arguments):
    mine = cogway.write("mine/file", "as it was")
    for path in (mine, mine.parent):
        path.chmod(0o777)
    name = f"cogway-test-{os.getpid()}"
    script = f"""
        for path in /etc /usr/bin /var/lib /proc/sys/kernel/hostname {cogway.home} {mine}; do
          sudo -E test -w $path && note writable $path
        done
        echo changed >{mine}
        set -e; sudo mkdir /{name}; touch /{name}/file /tmp/{name} /var/tmp/{name} ~/{name}
    """
    sky.run(task("install", script), *arguments)
    assert sky.notes("install", "writable") == []
    assert mine.read_text() == "as it was"
    assert not any(os.path.exists(f"{folder}/{name}") for folder in ("", "/tmp", "/var/tmp"))


def test_the_system_cannot_be_altered(cogway, sky):
    assert_system_is_out_of_reach(cogway, sky)


def test_nor_can_an_ordinary_users_files(ordinary_cogway):  # noqa: F811
    cogway = ordinary_cogway
    # A Python of the folder's own spares the building of an environment.
    cogway.write("machine/bin/python3", "#!/bin/sh\n").chmod(0o755)
    assert_system_is_out_of_reach(cogway, Sky(cogway), "--image", "default=host:machine")


def test_what_pip_installs_stays_with_its_task(cogway, sky):
    with zipfile.ZipFile(cogway.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    probe = "python -c 'import tiny'; note import $?"
    first = task("first", probe, "pip install --no-index tiny-*.whl", workdir=".")
    sky.run([first, task("second", probe)])
    assert sky.notes("first", "import") + sky.notes("second", "import") == ["0", "1"]
    assert list((cogway.home / "environments").resolve().rglob("tiny.py")) == []


def test_skyignore_or_else_gitignore_decides_what_is_uploaded(cogway, sky):
    for name in ("a.py", "a.log", "keep.log", "data/x", "sub/data/x", "sub/b.tmp", "é f.py"):
        cogway.write(f"code/{name}", "")
    cogway.write("code/.gitignore", "*.log\r\n!keep.log\r\n/data/\r\n")
    cogway.write("code/sub/.gitignore", "*.tmp")
    (cogway.folder / "code/link").symlink_to("a.py")
    os.mkfifo(cogway.folder / "code/pipe")
    lister = task(
        "list", "note has $(find * ! -type d ! -name '.*' | LC_ALL=C sort)", workdir="code"
    )
    sky.run(lister)
    cogway.write("code/.skyignore", "# big\ndata\n/*.py")
    sky.run(lister)
    assert sky.notes("list", "has") == [
        "a.py keep.log link sub/data/x é f.py",
        "a.log keep.log link sub/b.tmp",
    ]


def test_files_are_taken_once_for_a_run_and_anew_for_a_resume(cogway, sky):
    code = cogway.write("code/version", "1")
    first = task("first", "echo own >version; hold", workdir="code")
    second = task("second", "note sees $(cat version); is_mended", workdir="code")
    driver = sky.start([first, second])
    sky.await_start("first")
    code.write_text("2")
    sky.release("first")
    driver.wait(1)
    sky.mend()
    cogway("resume", "last")
    assert sky.notes("second", "sees") == ["1", "2"]
    assert sky.starts == {"first": 1, "second": 2}
    assert code.read_text() == "2"


def test_a_workdir_too_large_to_copy_is_still_left_as_it_was(cogway, sky):
    os.truncate(cogway.write("code/large", ""), 2 << 30)
    result = sky.run(task("train", "set -e; test -s large; rm large; touch new", workdir="code"))
    assert "as it is when they start" in result.stderr
    assert os.listdir(cogway.folder / "code") == ["large"]


def test_local_files_land_where_file_mounts_say(cogway, sky):
    cogway.write("code/main.py", "main")
    cogway.write("data/rows", "rows")
    (cogway.root / ".netrc").write_text("login")
    mounts = {
        "/data/${SPLIT}": "data",
        "/etc/app/$SPLIT.conf": "data/rows",
        "~/.netrc": "~/.netrc",
        "inner/data": "./data",
        "/tmp/rows": "data/rows",
    }
    script = """
        set -e; files="/data/test/rows /etc/app/test.conf $HOME/.netrc inner/data/rows /tmp/rows"
        note sees $(paste $files main.py); for file in $files; do echo own >$file; done
    """
    fields = {"workdir": "code", "file_mounts": mounts, "envs": {"SPLIT": "train"}}
    sky.run(task("train", script, **fields), "--env", "SPLIT=test")
    assert sky.notes("train", "sees") == ["rows rows login rows rows main"]
    assert (cogway.folder / "data/rows").read_text() == "rows"


def test_a_git_workdir_is_cloned_at_its_ref(cogway, sky):
    commit = "git add .; git -c user.name=a -c user.email=a@example.com commit -qm"
    script = f"git init -q; echo 1 >f; {commit} 1; git tag v1; echo 2 >f; {commit} 2"
    assert os.system(f"mkdir {sky.folder}/repo && cd {sky.folder}/repo && {{ {script}; }}") == 0
    sky.run(task("train", "note sees $(cat f)", workdir={"url": "/stage/repo", "ref": "v1"}))
    assert sky.notes("train", "sees") == ["1"]


def test_the_storage_modes_with_a_folder_for_the_bucket(cogway, sky):
    bucket = cogway.write("bucket/old", "old").parent
    cogway.write("seed/row", "row")
    writes = {
        "/live": {"name": "team", "source": "seed"},
        "/cached": {"source": "gs://team", "mode": "mount_cached"},
        "/frozen": {"source": "gs://team", "config": {"mount": {"read_only": True}}},
    }
    reads = {"/copy": {"name": "team", "store": "gcs", "mode": "COPY"}, "~/one": "gs://team/a"}
    write = task(
        "write", "echo a >/live/a; echo b >/cached/b; ! touch /frozen/c", file_mounts=writes
    )
    read = task("read", "note sees $(paste /copy/* ~/one); echo c >/copy/c", file_mounts=reads)
    result = sky.run([write, read], "--bucket", "gs://team=bucket")
    assert sky.notes("read", "sees") == ["a b old row a"]
    assert sorted(os.listdir(bucket)) == ["a", "b", "old", "row"]
    assert result.stderr.count("are lost") == 1
    assert "writes into /copy, a COPY of gs://team" in result.stderr


def test_a_named_volume_lasts_and_a_sized_one_does_not(sky):
    volumes = {"/scratch": {"size": "10Gi"}}
    disk = {"/disk": {"name": "disk", "store": "volume"}}
    script = "note sees $(ls /scratch)-$(ls /disk); touch /scratch/a /disk/b"
    sky.run([task(name, script, volumes=volumes, file_mounts=disk) for name in ("one", "two")])
    assert sky.notes("one", "sees") + sky.notes("two", "sees") == ["-", "-b"]
