"""What recording file accesses costs: each workload beside itself, with seccomp forbidden."""

import ctypes
import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.contenders import BENCH_FOLDER, cogway_run
from bench.measure import BenchError, Contender, Sample
from bench.python_pipelines import write_fan_out
from bench.shell_pipelines import Graph, shell, write_for_cogway
from bench.specs import Step, spec_of, write_spec

_ALLOW, _FAIL_WITH_EPERM = 0x7FFF0000, 0x00050000 | errno.EPERM
_TRAINING_SCRIPT = """
import torch
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=96, vocab_size=1024))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(20):
    tokens = torch.randint(1024, (8, 64))
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
"""


def _forbid_seccomp() -> None:
    """Affects the calling thread and the processes that it starts."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    number = library.seccomp_syscall_resolve_name(b"seccomp")
    if library.seccomp_rule_add(rules, _FAIL_WITH_EPERM, number, 0) or library.seccomp_load(rules):
        raise BenchError("cannot install a seccomp filter")


def _pair_with_unobserved(observed: Contender) -> list[Contender]:
    def run() -> Sample:
        with ThreadPoolExecutor(1, initializer=_forbid_seccomp) as thread:
            return thread.submit(observed.run).result()

    return [observed, Contender("unobserved", run)]


def prepare_shell_steps(graph: Graph, directory: Path) -> list[Contender]:
    return _pair_with_unobserved(cogway_run(write_for_cogway(graph, directory), graph.steps))


def prepare_python_steps(step_count: int, directory: Path) -> list[Contender]:
    return _pair_with_unobserved(cogway_run(write_fan_out(step_count, directory), step_count))


def prepare_pytorch_step(directory: Path) -> list[Contender]:
    (directory / "code").mkdir()
    (directory / "code/train.py").write_text(_TRAINING_SCRIPT)
    step = Step({}, {}, shell("python3 train.py"))
    spec = write_spec(spec_of({"train": step}), directory / "train.yaml")
    requirements = BENCH_FOLDER.parent / "examples/gpt2/code/requirements.txt"
    options = "--image", "busybox=host:code", "--requirements", str(requirements)
    return _pair_with_unobserved(cogway_run(spec, 1, *options))
