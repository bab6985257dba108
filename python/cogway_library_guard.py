"""Patches KFP's and Google's client libraries, as they are imported, to skip calls that write.

High-level methods are patched so that a script continues past a skipped upload. The HTTP and gRPC
transports are patched so that no other method gets through.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from types import ModuleType
from typing import Any, Callable, NoReturn
from urllib.parse import urlsplit

from cogway_command_guard import SKIPPED_RESULT, exit_unless_read_only, log_skipped_call

GOOGLE_DOMAINS = (".googleapis.com", ".vertexai.goog", ".pkg.dev")
# KFP's API, and Google's behind a private endpoint or an emulator.
API_PATH = r"/apis/v\d(alpha|beta)\d/|^/v\w+/projects/[^/]+/locations/|^(/upload)?/storage/v1/"
TOKEN_ENDPOINT = r"(oauth2|sts|iamcredentials)\.[\w.]*googleapis\.com/|www\.googleapis\.com/oauth2/"
READ_METHOD = (
    r"(?i)(batch|bidi|stream|raw)?(get|list|read|search|query|lookup|fetch|access|test|wait|count|"
    r"decrypt|sign|predict|runquery|generate(content|accesstoken|idtoken))"
)

# The loader sets this to a function that raises if the rest of the script need not run.
on_submission: Callable[[], None] | None = None


class SkippedResultError(BaseException):
    """Not an Exception, so that the libraries' retry loops do not catch it."""


class SkippedResult:
    """The result of a skipped call. It can be printed and passed on, but not tested."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __getattr__(self, name: str) -> SkippedResult:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _return_self(self, *_arguments: Any, **_options: Any) -> SkippedResult:
        return self

    def _return_text(self, *_arguments: Any) -> str:
        return SKIPPED_RESULT

    def _raise_error(self, *_arguments: Any) -> NoReturn:
        raise SkippedResultError(self._description)

    __call__ = __getitem__ = __enter__ = __add__ = __radd__ = _return_self
    __repr__ = __format__ = __fspath__ = _return_text
    __bool__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __iter__ = __int__ = _raise_error
    __hash__ = object.__hash__

    def __exit__(self, *_arguments: Any) -> None:
        pass

    def __await__(self) -> Any:
        yield from ()
        return self


def skip_call(description: str, is_submission: bool = False) -> Any:
    log_skipped_call(description)
    if is_submission and on_submission is not None:
        on_submission()
    return SkippedResult(description)


def describe_http_write(method: str, url: object, is_google: bool = False) -> str | None:
    """None unless the request writes to KFP or to Google Cloud."""
    if method.upper() in ("GET", "HEAD", "OPTIONS"):
        return None
    parts = urlsplit(str(url))
    host = parts.hostname or ""
    _, colon, custom_method = parts.path.rpartition("/")[2].rpartition(":")
    is_upload = "/upload/" in parts.path or host.endswith("storage.googleapis.com")
    if (
        method.upper() == "POST"
        and colon
        and not is_upload
        and re.match(READ_METHOD, custom_method)
    ):
        return None
    if re.match(TOKEN_ENDPOINT, host + parts.path):
        return None
    if is_google or host.endswith(GOOGLE_DOMAINS) or re.search(API_PATH, parts.path):
        return f"a {method.upper()} request to {host}"
    return None


def guard_method(
    owner: Any,
    name: str,
    describe: Callable[..., str | None],
    skip: Callable[[str], Any] = skip_call,
) -> None:
    """Replaces each call for whose arguments `describe` returns text with skip(text)."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def guarded(*arguments: Any, **options: Any) -> Any:
        description = describe(*arguments, **options)
        return skip(description) if description else original(*arguments, **options)

    @functools.wraps(original)
    async def guarded_coroutine(*arguments: Any, **options: Any) -> Any:
        description = describe(*arguments, **options)
        return skip(description) if description else await original(*arguments, **options)

    setattr(owner, name, guarded_coroutine if inspect.iscoroutinefunction(original) else guarded)


def skip_methods(owner: Any, *names: str, skip: Callable[[str], Any] = skip_call) -> None:
    def describe(name: str, /, *_arguments: Any, **_options: Any) -> str:
        return f"{owner.__name__}.{name.lstrip('_')}"

    for name in names:
        guard_method(owner, name, functools.partial(describe, name), skip)


def skip_submission(description: str) -> Any:
    return skip_call(description, is_submission=True)


def guard_open(owner: Any, name: str, mode_index: int) -> None:
    def describe(*arguments: Any, **options: Any) -> str | None:
        mode = arguments[mode_index] if len(arguments) > mode_index else options.get("mode", "r")
        return None if "r" in mode else mode

    def open_null_device(mode: str) -> Any:
        skip_call(f"{owner.__name__}.open for writing")
        return open(os.devnull, "wb" if "b" in mode else "w")

    guard_method(owner, name, describe, open_null_device)


def guard_pipeline_client(client_class: Any) -> None:
    """Defers the constructor, which needs a server and credentials, until the first read."""
    initialize = client_class.__init__

    def store_arguments(self: Any, *arguments: Any, **options: Any) -> None:
        self._deferred_arguments = arguments, options

    def connect(self: Any) -> None:
        if "_deferred_arguments" in vars(self):
            if on_submission is not None:
                on_submission()
            arguments, options = vars(self).pop("_deferred_arguments")
            initialize(self, *arguments, **options)

    def get_attribute(self: Any, name: str) -> Any:
        if not name.startswith("__"):
            connect(self)
        return object.__getattribute__(self, name)

    # A read connects when it first needs an attribute that the constructor sets.
    writes = [
        name
        for name, value in vars(client_class).items()
        if inspect.isfunction(value) and not name.startswith(("_", "get_", "list_", "set_user_"))
    ]
    skip_methods(client_class, *writes, skip=skip_submission)
    client_class.__init__, client_class.__getattr__ = store_arguments, get_attribute


def patch_kfp_api(module: Any) -> None:
    def describe(_self: Any, resource_path: str, method: str, *_a: Any, **_o: Any) -> str | None:
        return None if method == "GET" else f"a {method} request to {resource_path}"

    guard_method(module.ApiClient, "call_api", describe, skip_submission)


def patch_kfp_registry(module: Any) -> None:
    def skip(description: str) -> tuple[Any, Any]:
        return (skip_submission(description),) * 2  # The package's name and version.

    skip_methods(module.RegistryClient, "upload_pipeline", skip=skip)


def patch_pipeline_job(module: Any) -> None:
    # The constructor already needs credentials. `get` and `list` call __new__ without arguments.
    def create(cls: Any, *arguments: Any, **options: Any) -> Any:
        if arguments or options:
            return skip_submission("aiplatform.PipelineJob")
        return object.__new__(cls)

    module.PipelineJob.__new__ = staticmethod(create)
    skip_methods(module.PipelineJob, "from_pipeline_func", skip=skip_submission)


def patch_blob(module: Any) -> None:
    uploads = ("upload_from_file", "upload_from_filename", "upload_from_string")
    skip_methods(module.Blob, *uploads, "_prep_and_do_upload")
    guard_open(module.Blob, "open", 1)
    skip_methods(module.Blob, "rewrite", skip=lambda text: (None, skip_call(text), 0))


def patch_storage_connection(module: Any) -> None:
    def describe(_self: Any, method: str, *_arguments: Any, **_options: Any) -> str | None:
        return None if method == "GET" else f"a {method} request to Cloud Storage"

    # The library inspects the response, which it stores as the properties of a bucket or blob.
    def skip(description: str) -> dict[str, Any]:
        skip_call(description)
        return {}

    guard_method(module.Connection, "api_request", describe, skip)


def patch_gcsfs(module: Any) -> None:
    def describe(_self: Any, method: str, *_arguments: Any, **_options: Any) -> str | None:
        return None if method.upper() in ("GET", "HEAD") else f"a {method} request of gcsfs"

    file_system = getattr(module, "ExtendedGcsFileSystem", None) or module.GCSFileSystem
    uploads = ("_put_file", "_pipe_file", "_cp_file", "_merge", "_mv", "_mv_file", "_setxattrs")
    skip_methods(file_system, *uploads, "_mkdir", "_makedirs", "_rm", "_rm_file", "_rmdir")
    guard_open(file_system, "_open", 2)
    guard_method(file_system, "_call", describe)


def patch_grpc(module: Any) -> None:
    def describe(self: Any, *_arguments: Any, **_options: Any) -> str | None:
        service, _, method = os.fsdecode(self._method).lstrip("/").partition("/")
        is_write = service.startswith("google.") and not re.match(READ_METHOD, method)
        return f"{service.rpartition('.')[2]}.{method}" if is_write else None

    for name, callable_class in vars(module).items():
        if name.endswith("MultiCallable") and "__call__" in vars(callable_class):
            guard_method(callable_class, "__call__", describe)
            guard_method(callable_class, "future", describe)
            guard_method(callable_class, "with_call", describe, lambda text: (skip_call(text),) * 2)


def describe_request_object(_self: Any, request: Any, *_a: Any, **_o: Any) -> str | None:
    return describe_http_write(request.method, request.url)


def patch_httpx(module: Any) -> None:
    for client_class in (module.Client, module.AsyncClient):
        guard_method(client_class, "send", describe_request_object)


def patch_aiohttp(module: Any) -> None:
    def describe(_self: Any, method: str, str_or_url: Any, **_options: Any) -> str | None:
        return describe_http_write(method, str_or_url)

    guard_method(module.ClientSession, "_request", describe)


def patch_authorized_session(module: Any) -> None:
    def describe(_self: Any, method: str, url: str, *_arguments: Any, **_o: Any) -> str | None:
        return describe_http_write(method, url, is_google=True)

    guard_method(module.AuthorizedSession, "request", describe)


def patch_json_connection(module: Any) -> None:
    def describe(self: Any, method: str, path: str, *_arguments: Any, **_o: Any) -> str | None:
        return describe_http_write(method, self.API_BASE_URL + path, is_google=True)

    guard_method(module.JSONConnection, "api_request", describe)


def patch_discovery_client(module: Any) -> None:
    def describe(self: Any, *_arguments: Any, **_options: Any) -> str | None:
        return describe_http_write(self.method, self.uri, is_google=True)

    guard_method(module.HttpRequest, "execute", describe)
    guard_method(module.HttpRequest, "next_chunk", describe, lambda text: (skip_call(text),) * 2)


def patch_http_client(module: Any) -> None:
    def describe(self: Any, method: str, url: str, *_arguments: Any, **_o: Any) -> str | None:
        origin = f"//{self._tunnel_host or self.host}" if url.startswith("/") else ""
        return describe_http_write(method, origin + url)

    # No result can be substituted in the middle of a request.
    guard_method(module.HTTPConnection, "putrequest", describe, lambda text: bool(skip_call(text)))


def guard_command(program: str) -> None:
    """For a program that pip installed, which has no launcher script."""
    if os.path.basename(sys.argv[0]) in (program, f"{program}.py", "-m"):
        exit_unless_read_only(program, sys.argv[1:])


PATCHES: dict[str, Callable[[Any], None]] = {
    "aiohttp.client": patch_aiohttp,
    "gcsfs.core": patch_gcsfs,
    "gcsfs.extended_gcsfs": patch_gcsfs,
    "google.auth.transport.requests": patch_authorized_session,
    "google.cloud._http": patch_json_connection,
    "google.cloud.aiplatform.pipeline_jobs": patch_pipeline_job,
    "google.cloud.storage._http": patch_storage_connection,
    "google.cloud.storage.blob": patch_blob,
    "googleapiclient.http": patch_discovery_client,
    "grpc._channel": patch_grpc,
    "grpc.aio._channel": patch_grpc,
    "gslib": lambda _module: guard_command("gsutil"),
    "http.client": patch_http_client,
    "httpx._client": patch_httpx,
    "kfp._client": lambda module: guard_pipeline_client(module.Client),
    "kfp.client.client": lambda module: guard_pipeline_client(module.Client),
    "kfp.registry.registry_client": patch_kfp_registry,
    "kfp.v2.google.client.client": lambda module: guard_pipeline_client(module.AIPlatformClient),
    "kfp_server_api.api_client": patch_kfp_api,
    "requests.sessions": lambda module: guard_method(
        module.Session, "send", describe_request_object
    ),
}


class PatchingFinder:
    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> Any:
        if name not in PATCHES:
            return None
        specs = (
            finder.find_spec(name, path, target)
            for finder in sys.meta_path
            if not isinstance(finder, PatchingFinder) and hasattr(finder, "find_spec")
        )
        spec: Any = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # A zip file's modules share one loader.
                PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


def patch_libraries() -> None:
    for name, patch in PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])
    sys.meta_path.insert(0, PatchingFinder())
