"""Points Google's Python libraries at the Cogway server in $COGWAY_SERVER.

It is loaded as `sitecustomize`, and patches each library as that is imported. No variable moves
their addresses, so it replaces the three things that all their calls go through: the default
credentials, gRPC channels, and `requests`' connections to googleapis.com.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Callable

SERVER = os.environ.get("COGWAY_SERVER", "")

# Calls whose route is not the usual one for their verb: the method, and the resource's field.
CUSTOM_ROUTES = {
    "UploadModel": ("POST", "parent", "/models:upload"),
    "ListModelVersions": ("GET", "name", ":listVersions"),
    "DeleteModelVersion": ("DELETE", "name", ":deleteVersion"),
    "MergeVersionAliases": ("POST", "name", ":mergeVersionAliases"),
    "DeployModel": ("POST", "endpoint", ":deployModel"),
    "UndeployModel": ("POST", "endpoint", ":undeployModel"),
    "Predict": ("POST", "endpoint", ":predict"),
}


def rest_form(method: str, fields: dict[str, Any]) -> tuple[str, str, dict[str, Any], Any]:
    """The HTTP method, path, query and body that Google's API gives a gRPC call."""
    service, _, name = method.strip("/").partition("/")
    verb = next(
        (v for v in ("Get", "List", "Create", "Update", "Delete") if name.startswith(v)), ""
    )
    noun = name[len(verb) :][:1].lower() + name[len(verb) + 1 :]
    root = "/v1beta1/" if "v1beta1" in service else "/v1/"
    if service.startswith(("google.cloud.aiplatform.", "google.longrunning.")):
        if name in CUSTOM_ROUTES:
            how, field, suffix = CUSTOM_ROUTES[name]
            path = root + fields.pop(field, "") + suffix
            return (how, path, {}, fields) if how == "POST" else (how, path, fields, None)
        if verb in ("Get", "Delete") and "name" in fields:
            return verb.upper(), root + fields.pop("name"), fields, None
        if verb == "List" and "parent" in fields:
            return "GET", f"{root}{fields.pop('parent')}/{noun}", fields, None
        if verb == "Create" and noun in fields:
            return "POST", f"{root}{fields.pop('parent')}/{noun}s", fields, fields.pop(noun)
        if verb == "Update" and noun in fields:
            return "PATCH", root + fields[noun].get("name", ""), fields, fields.pop(noun)
        if name.startswith("Cancel"):
            return "POST", f"{root}{fields.pop('name')}:cancel", {}, {}
    return "POST", f"/{service}/{name}", {}, {}  # The server refuses it by this name.


class Call:
    """One gRPC method, carried as JSON."""

    def __init__(self, method: str, parse: Callable[[bytes], Any]) -> None:
        self.method, self.parse = method, parse

    def __call__(self, request: Any, *_arguments: Any, **_options: Any) -> Any:
        import json
        import urllib.error
        import urllib.parse
        import urllib.request

        from google.api_core import exceptions
        from google.protobuf import json_format

        def raw(message: Any) -> Any:
            return type(message).pb(message) if hasattr(type(message), "pb") else message

        response = self.parse(b"")
        # The SDK turns a project's number into its id. Here the two are the same.
        if self.method == "/google.cloud.resourcemanager.v3.Projects/GetProject":
            response.name, response.project_id = request.name, request.name.partition("/")[2]
            return response
        how, path, query, body = rest_form(self.method, json_format.MessageToDict(raw(request)))
        address = f"{SERVER}{urllib.parse.quote(path, '/:@')}?{urllib.parse.urlencode(query)}"
        data = None if body is None else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(address, data, method=how)) as answer:
                fields = json.load(answer)
        except urllib.error.HTTPError as refusal:
            message = json.load(refusal)["message"]
            raise exceptions.from_http_status(refusal.code, message) from None
        except OSError as failure:
            raise exceptions.ServiceUnavailable(f"Cogway's server: {failure}") from None
        json_format.ParseDict(fields, raw(response), ignore_unknown_fields=True)
        return response

    def with_call(self, request: Any, *_arguments: Any, **_options: Any) -> tuple[Any, Call]:
        return self(request), self

    def trailing_metadata(self) -> tuple[()]:
        return ()


class Channel:
    def unary_unary(
        self,
        method: str,
        request_serializer: Any = None,
        response_deserializer: Any = None,
        *_a: Any,
        **_o: Any,
    ) -> Call:
        return Call(method, response_deserializer)

    # The server implements no streaming call, and says so.
    unary_stream = stream_unary = stream_stream = unary_unary

    def close(self) -> None:
        pass


def patch_credentials(auth: Any) -> None:
    def default(*_arguments: Any, **_options: Any) -> tuple[Any, str]:
        from google.auth import credentials

        class Placeholder(credentials.Credentials):  # type: ignore[misc]
            def refresh(self, _request: Any) -> None:
                self.token = "cogway"  # The real one is in the address.

        return Placeholder(), os.environ.get("GOOGLE_CLOUD_PROJECT", "local")

    auth.default = default


def patch_channels(helpers: Any) -> None:
    helpers.create_channel = lambda *_arguments, **_options: Channel()


def refuse_async_channels(helpers: Any) -> None:
    def create_channel(target: str, *_arguments: Any, **_options: Any) -> None:
        raise NotImplementedError(f"Cogway does not stand in for {target} with an async client")

    helpers.create_channel = create_channel


def patch_requests(sessions: Any) -> None:
    send = sessions.Session.send

    def redirected(session: Any, request: Any, **options: Any) -> Any:
        import urllib.parse

        host = urllib.parse.urlsplit(request.url).hostname or ""
        if host.endswith((".googleapis.com", ".vertexai.goog")):
            request.url, options["proxies"] = SERVER + request.path_url, {}
        # The libraries put addresses in their errors, so the token moves to a header.
        origin = SERVER.partition("/t/")[0]
        if request.url.startswith(f"{origin}/t/"):
            token, _, rest = request.url.partition("/t/")[2].partition("/")
            request.url = f"{origin}/{rest}"
            request.headers["Authorization"] = f"Bearer {urllib.parse.unquote(token)}"
        return send(session, request, **options)

    sessions.Session.send = redirected


PATCHES: dict[str, Callable[[Any], None]] = {
    "google.auth": patch_credentials,
    "google.api_core.grpc_helpers": patch_channels,
    "google.api_core.grpc_helpers_async": refuse_async_channels,
    "requests.sessions": patch_requests,
}


class Patcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in PATCHES else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def load_shadowed_module() -> None:
    """Runs the sitecustomize that this one stands before, if there is one."""
    others = [entry for entry in sys.path if not os.path.basename(entry).startswith("google-")]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        module = ModuleType("sitecustomize")
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


if SERVER:
    sys.meta_path.insert(0, Patcher())
load_shadowed_module()
