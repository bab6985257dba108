"""Outputs that are not regular files."""

import pytest
from harness import shell
from kfp.dsl import Dataset, Output, OutputPath


@pytest.mark.parametrize("port", [OutputPath(str), Output[Dataset]], ids=["parameter", "artifact"])
@pytest.mark.parametrize(
    "script",
    ['rm -f "$out"; mkfifo "$out"', 'mkfifo "$out.pipe"; ln -sf "$out.pipe" "$out"'],
    ids=["directly", "through a link"],
)
def test_a_fifo_as_an_output_fails_the_step(cogway, port, script):
    result = cogway.run(shell("write", script, out=port), status=1, timeout=30)
    assert "its output 'out' is a FIFO" in result.step("write")["detail"]


def test_a_fifo_within_an_output_directory_blocks_nothing(cogway):
    script = 'mkdir "$out"; mkfifo "$out/metrics.json"'
    cogway.run(shell("write", script, out=Output[Dataset]), timeout=30)
    cogway("model", "register", "piped", "--run", "last", "--output", "out", timeout=30)
