"""A log of any size takes little memory."""

import subprocess
import sys

import pytest
from harness import BINARY
from stage import chain, launcher_above, process_status, step

GIGABYTE = 1_000_000_000
MOST_BYTES = 100_000_000
# A child of pytest would inherit its peak, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "a") as peaks:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=peaks)
sys.exit(status)
"""


@pytest.fixture
def peaks(cogway):
    """The file to which each command adds its peak memory."""
    path = cogway.root / "peaks"
    cogway.command = [sys.executable, "-S", "-c", MEASURE, str(path), *cogway.command]
    yield path
    for log in cogway.home.rglob("*.log"):
        log.unlink()


def printed_bytes(cogway, *arguments):
    reader = cogway.start(*arguments, stdout=subprocess.PIPE)
    with reader.process.stdout as output:
        count = int(subprocess.check_output(["wc", "-c"], stdin=output))
    reader.wait()
    return count


@pytest.mark.parametrize(
    ("source", "options"),
    [("yes 'epoch 1, loss 0.25'", []), ("cat /dev/zero", ["--secret", "TOKEN"])],
    ids=["many-lines", "one-masked-line"],
)
def test_a_gigabyte_of_log_is_kept_whole_in_little_memory(cogway, stage, peaks, source, options):
    # It fails, so that the log is also searched for a cause and quoted.
    noisy = step("noisy", f"{source} | head -c {GIGABYTE}; note printed; hold; exit 1")
    driver = cogway.start_run(chain(noisy), *options, env={"TOKEN": "hunter2hunter2"})
    stage.await_note("noisy", "printed")
    launcher = process_status(launcher_above(stage.await_start("noisy")))
    stage.release("noisy")
    assert len(driver.wait(1).stderr) < 20_000
    assert printed_bytes(cogway, "logs", "last", "noisy") == GIGABYTE

    if b"__asan_init" not in BINARY.read_bytes():
        launcher_peak = int(launcher["VmHWM"].removesuffix(" kB")) * 1024
        assert max(map(int, peaks.read_text().split())) + launcher_peak < MOST_BYTES
