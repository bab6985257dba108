"""Runs a script's checks side by side, since they mostly wait for the SDK's next poll."""

import contextlib
import logging
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind}")


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def run_checks(names):
    logging.disable(logging.INFO)
    checks = {name: check for name, check in names.items() if name.startswith("check_")}
    with ThreadPoolExecutor(len(checks)) as pool:
        results = {name: pool.submit(check) for name, check in checks.items()}
    failures = {name: result.exception() for name, result in results.items() if result.exception()}
    for name, failure in failures.items():
        print(f"FAILED {name}:", *traceback.format_exception(failure, chain=False))
    sys.exit(bool(failures))
