"""What git ignores in a workdir is not uploaded."""

import os
import subprocess

import pytest
from sky import task

# It runs the agent on this machine, and only lists a snapshot that it is sent.
MOCK_SSH = """#!/bin/sh
for script; do :; done
case $script in *snapshots*) tar -tf - >"$UPLOAD_LISTING"; exit 1;; esac
exec sh -c "$script"
"""


@pytest.mark.parametrize("size", [1, (1 << 30) + 1], ids=["small", "large"])
def test_ignored_files_are_not_sent_to_a_cluster(cogway, sky, size):
    cogway.write("code/.gitignore", ".env")
    cogway.write("code/.env", "KEY=value")
    os.truncate(cogway.write("code/weights", ""), size)
    mocks = {"ssh": MOCK_SSH, "sinfo": "#!/bin/sh\necho '1|64|512000|(null)'"}
    for name in ("ssh", "sinfo", "sbatch", "squeue", "scancel", "srun", "sacct"):
        cogway.write(f"bin/{name}", mocks.get(name, "#!/bin/sh")).chmod(0o755)
    path = f"{cogway.folder / 'bin'}:{os.environ['PATH']}"
    target = {
        "kind": "slurm",
        "ssh": "cluster.invalid",
        "folder": str(cogway.root / "cluster"),
        "setup": f"export PATH={path}",
    }
    sky.configure(target="cluster", targets={"cluster": target})
    listing = cogway.root / "listing"
    variables = {"PATH": path, "UPLOAD_LISTING": listing}
    result = sky.run({"workdir": "code", "run": "true"}, env=variables, status=1)
    assert "cannot copy" in result.stderr
    assert {os.path.basename(line) for line in listing.read_text().split()} == {
        "",
        ".gitignore",
        "weights",
    }


def test_a_workdir_inherits_the_ignore_rules_of_its_repository(cogway, sky):
    subprocess.run(["git", "init", "--quiet", cogway.folder], check=True)
    cogway.write(".gitignore", "*.key\n/code/local/\n/build/")
    cogway.write(".git/info/exclude", "notes")
    (cogway.config / "git").mkdir()
    (cogway.config / "git/ignore").write_text("*.pem")
    for name in ("a.py", "a.key", "a.pem", "notes", "local/x", "sub/local/x"):
        cogway.write(f"code/{name}", "")
    cogway.write("build/a.key", "")
    for workdir in ("code", "build"):
        sky.run(task("list", "note has $(find * -type f | LC_ALL=C sort)", workdir=workdir))
    # A workdir that is itself ignored has been asked for by name.
    assert sky.notes("list", "has") == ["a.py sub/local/x", "a.key"]
