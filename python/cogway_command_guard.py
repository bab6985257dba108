"""Runs a gsutil, gcloud or bq command only if it reads, and logs it as skipped otherwise.

Usage: python3 THIS_FILE PROGRAM ARGUMENT... PROGRAM is a name or a path, or `python` where this
file replaces the interpreter that the Cloud SDK's launcher scripts start.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence

GUARD_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
SKIP_LOG = os.path.join(GUARD_DIRECTORY, "skipped.log")
# Cogway rejects a compiled pipeline that contains this.
SKIPPED_RESULT = "cogway-skipped-result"
PROGRAMS = ("gsutil", "gcloud", "bq")
SEARCH_PATHS = {
    "PATH": os.path.join(GUARD_DIRECTORY, "bin"),
    "PYTHONPATH": GUARD_DIRECTORY,
}
INTERPRETER_VARIABLES = ("CLOUDSDK_PYTHON", "CLOUDSDK_GSUTIL_PYTHON", "CLOUDSDK_BQ_PYTHON")
INTERPRETER_WRAPPER = os.path.join(GUARD_DIRECTORY, "python")

READ_VERBS = {
    *("cat", "describe", "du", "get", "hash", "head", "help", "info", "list", "ls", "read"),
    *("access", "search", "show", "sign-url", "signurl", "stat", "version"),
}
READ_VERB_PREFIXES = ("get-", "list-", "print-", "describe-", "search-")
# What follows one of these is a resource's name, even if that is `list`.
WRITE_VERBS = {
    *("create", "delete", "deploy", "execute", "import", "mv", "publish", "rm", "set", "submit"),
    *("update", "upload", "call", "cancel", "start", "stop", "scp", "ssh", "unset", "activate"),
}
COPY_VERBS = ("cp", "rsync")
GSUTIL_SETTINGS = {"acl", "cors", "defacl", "iam", "label", "lifecycle", "versioning"}
GLOBAL_OPTIONS_WITH_VALUE = {
    "gsutil": {"-h", "-i", "-o", "-u"},
    "gcloud": {
        *("--account", "--billing-project", "--configuration", "--format", "--project"),
        *("--impersonate-service-account", "--verbosity"),
    },
    "bq": {"--dataset_id", "--format", "--location", "--project_id"},
}


def log_skipped_call(description: str) -> None:
    with open(SKIP_LOG, "a", encoding="utf-8", errors="replace") as log:
        log.write(description + "\n")


def add_guard_variables(environment: Mapping[str, str]) -> dict[str, str]:
    guarded = remove_guard_variables(environment)
    guarded.setdefault("PATH", os.defpath)
    for name, directory in SEARCH_PATHS.items():
        guarded[name] = os.pathsep.join(filter(None, [directory, guarded.get(name)]))
    for name in INTERPRETER_VARIABLES:
        guarded[f"COGWAY_ORIGINAL_{name}"] = guarded.get(name, "")
        guarded[name] = INTERPRETER_WRAPPER
    return guarded


def remove_guard_variables(environment: Mapping[str, str]) -> dict[str, str]:
    original = dict(environment)
    for name, directory in SEARCH_PATHS.items():
        entries = original.pop(name, "").split(os.pathsep)
        if search_path := os.pathsep.join(entry for entry in entries if entry != directory):
            original[name] = search_path
    for name in INTERPRETER_VARIABLES:
        value = original.pop(f"COGWAY_ORIGINAL_{name}", "")
        if original.get(name) == INTERPRETER_WRAPPER:
            del original[name]
            if value:
                original[name] = value
    return original


def remove_global_options(program: str, arguments: Sequence[str]) -> list[str]:
    """Removes those that take a separate value, which could pass for a verb or an operand."""
    kept: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        # Those of gsutil precede the command, after which the same letters mean other things.
        is_global = program != "gsutil" or all(word.startswith("-") for word in kept)
        if is_global and argument in GLOBAL_OPTIONS_WITH_VALUE[program]:
            next(remaining, None)
        else:
            kept.append(argument)
    return kept


def parse_command_words(program: str, arguments: Sequence[str]) -> list[str]:
    """The command's groups and verb, without options and operands, which may be secret."""
    words: list[str] = []
    for argument in arguments:
        if argument.startswith("-") and not words:
            continue
        if argument.startswith("-") or not argument.replace("-", "").isalnum():
            break
        words.append(argument)
        is_group = program == "gcloud" or (words == [argument] and argument in GSUTIL_SETTINGS)
        is_verb = argument in WRITE_VERBS or argument in COPY_VERBS or is_read_verb(argument)
        if is_verb or not is_group:
            break
    return words


def is_read_verb(word: str) -> bool:
    return word in READ_VERBS or word.startswith(READ_VERB_PREFIXES)


def is_download(arguments: Sequence[str]) -> bool:
    """Whether the operands of a copy are URLs followed by one local path."""
    operands = [word for word in arguments if word == "-" or not word.startswith("-")]
    remote = [index for index, word in enumerate(operands) if "://" in word]
    if not remote or remote != list(range(len(operands) - 1)):
        return False
    # The last operand may instead be the value of an option.
    destination_index = max(i for i, word in enumerate(arguments) if word == operands[-1])
    previous = arguments[destination_index - 1]
    return not previous.startswith("-") or "=" in previous or previous in ("-r", "--recursive")


def is_read_only(program: str, arguments: Sequence[str]) -> bool:
    words = parse_command_words(program, arguments)
    if not words:
        return set(arguments) <= {"--version", "-v", "--help", "-h"}
    if words[-1] in COPY_VERBS:
        return is_download(arguments[arguments.index(words[-1]) + 1 :])
    return is_read_verb(words[-1])


def exit_unless_read_only(program: str, arguments: Sequence[str]) -> None:
    arguments = remove_global_options(program, arguments)
    if is_read_only(program, arguments):
        return
    log_skipped_call("`" + " ".join([program, *parse_command_words(program, arguments)]) + "`")
    if {"-", "-I"} & set(arguments):
        while sys.stdin.buffer.read(1 << 16):  # Its writer would otherwise get SIGPIPE.
            pass
    os.write(1, f"{SKIPPED_RESULT}\n".encode())
    os._exit(0)


def find_launcher(arguments: Sequence[str]) -> tuple[str, Sequence[str]] | None:
    """The SDK's launcher and its arguments, given those that it passed to the interpreter."""
    for index, argument in enumerate(arguments):
        directory, name = os.path.split(argument)
        if name.endswith(".py") and name[:-3] in PROGRAMS:
            # The scripts are lib/gcloud.py and bin/bootstrapping/{gsutil,bq}.py.
            launchers = "../bin" if name == "gcloud.py" else ".."
            return os.path.join(directory, launchers, name[:-3]), arguments[index + 1 :]
    return None


def main(program: str, arguments: Sequence[str]) -> int:
    if program == "python":
        launcher = find_launcher(arguments)
        if launcher is None:
            os.execv(sys.executable, [sys.executable, *arguments])
        program, arguments = launcher
    exit_unless_read_only(os.path.basename(program), arguments)
    try:
        os.execvpe(program, [program, *arguments], remove_guard_variables(os.environ))
    except OSError as error:
        print(f"{program}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
