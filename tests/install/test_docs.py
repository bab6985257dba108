"""Every command that the docs show is run or, for a stated reason, only parsed."""

import os
import re
import shlex
import subprocess
from fnmatch import fnmatch

import pytest
from harness import BINARY, PATIENCE, REPO, Cogway

PAGES = ["README.md", *sorted(str(page.relative_to(REPO)) for page in REPO.glob("docs/*.md"))]
PAGES += sorted(str(page.relative_to(REPO)) for page in REPO.glob("examples/*/README.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
# Its indented blocks are pictures, as is any block with an arrow.
WITHOUT_COMMANDS = "docs/architecture.md"

# Patterns of "PAGE: COMMAND", and where such a command does run.
ONLY_PARSED = {
    "*--target *": "it needs a cluster: tests/clusters",
    "*: *make *": "it builds or tests, as CI does",
    "*: pip install build/dist/*": "test_packages.py installs that wheel",
    "docs/kfp-v2.md: cogway run train.py *": "it has no such file: test_nested_values.py",
    "*: pip install .": "it takes minutes: test_packages.py builds from git, with COGWAY_SLOW=1",
    "*: cogway exec * python *": "it needs Google's SDK: tests/vertex",
    "docs/server.md: kfp *": "it needs a server and its token: tests/e2e/test_kfp_client.py",
    "docs/serving.md: *": "it needs a model server's image: tests/e2e/test_endpoints.py",
    "docs/examples.md: *": "it trains for minutes: tests/examples",
} | {
    f"examples/{example.name}/*": "it trains for minutes: tests/examples"
    for example in REPO.glob("examples/*")
    if example.name != "digits"
}


def commands_in(page):
    text = (REPO / page).read_text()
    blocks = [(each.start(), each[2]) for each in FENCE.finditer(text) if each[1] in ("sh", "")]
    prose = FENCE.sub(lambda each: re.sub(".", "#", each[0]), text)
    if page != WITHOUT_COMMANDS:
        blocks += [(each.start(), each[1]) for each in re.finditer(r"\n\n((?:    .*\n)+)", prose)]
    lines = (
        "".join(block for _, block in sorted(blocks) if "▶" not in block)
        .replace("\\\n", " ")
        .splitlines()
    )
    return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


def is_synopsis(command):
    return bool(re.search(r"\[[-A-Z]|\w\|\w|\.\.\.| RUN\b", command))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A Cogway on PATH, whose state all pages share, so that each environment is built once."""
    cogway = Cogway(tmp_path_factory.mktemp("docs"))
    cogway.env |= {
        "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
        "HOME": str(cogway.root),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),
        "DOCKER_HOST": f"unix://{cogway.root}/no-daemon",
        "HF_TOKEN": "not-a-token",
        "WANDB_API_KEY": "not-a-key",
    }
    yield cogway
    cogway.close()


@pytest.fixture(scope="module")
def users_files(reader):
    """What a page takes its reader to have, and the id that the docs call 3f2a."""
    files = {
        "pipeline.py": """from kfp import dsl

@dsl.component(base_image="python:3")
def train(epochs: int) -> int:
    return epochs

@dsl.pipeline
def training(epochs: int = 1) -> int:
    return train(epochs=epochs).output
""",
        "task.yaml": "run: echo trained",
    }
    folder = reader.write("first/pipeline.py", files["pipeline.py"]).parent
    compile_it = "kfp dsl compile --py pipeline.py --output pipeline.json"
    subprocess.run(compile_it.split(), cwd=folder, check=True, capture_output=True)
    files["pipeline.json"] = (folder / "pipeline.json").read_text()
    return files, reader("run", "pipeline.json", "--json", cwd=folder).run_id


def assert_parses(reader, command):
    subprocess.run(["bash", "-n", "-c", command], check=True)
    for part in re.split(r" (?:&&|\||;) ", command):
        words = shlex.split(re.sub(r" >>? ?\S+$", "", part))
        while re.match(r"\w+=", words[0]) and len(words) > 1:
            del words[0]
        if words[0] == "cogway":
            # It opens its state folder once the command line has passed, and stops at this one.
            nowhere = {"COGWAY_HOME": "/dev/null/state"}
            assert "/dev/null/state" in reader(*words[1:], status=2, env=nowhere).stderr, command
        elif words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=REPO, check=True, capture_output=True)


def assert_names_exist(reader, command):
    """For a synopsis, or a command in a sentence."""
    name, rest = re.fullmatch(r"cogway((?: [a-z]+)?)(.*)", command).groups()
    text = reader(*name.split(), "--help").stdout
    assert f"Usage: cogway{name} " in text, command
    words = re.match(r" ([a-z|]+)\b", rest)
    if words and "Subcommands:" in text:
        helps = [reader(name.strip(), word, "--help").stdout for word in words[1].split("|")]
        assert all("Subcommands:" not in each for each in helps), command
        text = "".join(helps)
    for option in re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest.split(" -- ")[0]):
        assert re.search(rf"[ ,]{option}[ ,\n]", text), command


@pytest.mark.parametrize("page", PAGES)
def test_its_commands_work(reader, users_files, page):
    files, earlier_run = users_files
    text = (REPO / page).read_text()
    shown = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", text, re.DOTALL))
    folder = reader.folder / page
    for name, content in (files | shown).items():
        reader.write(folder / name, content)
    for name in ("data", "models"):
        (folder / name).mkdir()
    if page.startswith("examples/"):
        folder /= "example"
        reader("init", page.split("/")[1], folder)

    script = []
    for command in commands_in(page):
        if is_synopsis(command) and page == "docs/cli.md":
            assert_names_exist(reader, command)
        elif any(fnmatch(f"{page}: {command}", pattern) for pattern in ONLY_PARSED):
            assert_parses(reader, command)
        elif command.startswith("cogway serve"):
            script.append(f"coproc {{ exec {command} --port 0 2>&1; }}; server=$!")
            script.append("grep -m 1 http:// <&$COPROC; kill $server; wait $server || true")
        else:
            script.append(command.replace("3f2a", earlier_run))
    done = subprocess.run(
        ["bash", "-exc", "\n".join(script)],
        cwd=folder,
        env=reader.env,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr

    for command in set(re.findall(r"`(cogway [^`]*)`", FENCE.sub("", text))):
        assert_names_exist(reader, " ".join(command.split()))


def test_the_reference_has_every_command_and_option_of_run(reader):
    text = (REPO / "docs/cli.md").read_text()
    for line in reader("__complete", "").stdout.splitlines():
        assert f"\n    cogway {line.split()[0]}" in text
    for line in reader("__complete", "run", "--").stdout.splitlines():
        assert line.split()[0] in text or line.startswith(("--param\t", "--jobs\t"))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_its_links_lead_somewhere(page):
    text = FENCE.sub("", (REPO / page).read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (REPO / page).parent / file if file else REPO / page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
