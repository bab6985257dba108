#include "server/vertex/resources.hpp"
#include "server/vertex/routes.hpp"

namespace cogway::server::vertex {
namespace {

Response predict(const Request& request, const std::string& endpoint, Proxy& proxy) {
  const Body body("the request", request.body);
  Json question{{"instances", body.root()["instances"].json()}};
  if (const Node parameters = body.root()["parameters"]) question["parameters"] = parameters.json();
  auto [response, deployment, version] = proxy.forward(
      endpoint, {.method = "POST", .headers = {{"content-type", "application/json"}}, .body = dump(question)},
      true);
  if (response.status != 200)
    throw Refusal(response.status < kInternalError ? kBadRequest : kInternalError,
                  "the model answered {}: {}", response.status, excerpt(response.body, 2000));
  Json answer;
  try {
    answer = Body("the model's answer", response.body).root().json();
  } catch (const Error& error) {
    throw Refusal(kInternalError, "{}", error.what());
  }
  answer["deployedModelId"] = deployment;
  if (const size_t at = version.find('@'); at != std::string::npos) {
    answer["model"] = location_of(request) + "/models/" + version.substr(0, at);
    answer["modelVersionId"] = version.substr(at + 1);
  }
  return json_response(answer);
}

// With a `location`, the answer names its model as Vertex does.
Response pass_on(Request request, const std::string& endpoint, std::string_view path, Proxy& proxy,
                 const std::string& location = "") {
  request.path = path;
  if (path.empty()) request.raw_query.clear();
  auto [response, deployment, version] = proxy.forward(endpoint, std::move(request), false);
  response.headers.emplace_back("X-Vertex-AI-Deployed-Model-Id", std::move(deployment));
  if (const size_t at = version.find('@'); !location.empty()) {
    response.headers.emplace_back("X-Vertex-AI-Model", location + "/models/" + version.substr(0, at));
    response.headers.emplace_back("X-Vertex-AI-Model-Version-Id", version.substr(at + 1));
  }
  return std::move(response);
}

}  // namespace

std::optional<Response> answer_prediction(const Request& request, std::string_view resource, Proxy& proxy) {
  std::string_view rest = resource.empty() ? request.path : resource;
  if (!consume(rest, "/endpoints/")) return std::nullopt;
  const std::string_view name = rest.substr(0, rest.find_first_of("/:"));
  const std::string endpoint = percent_decoded(name);
  rest.remove_prefix(name.size());
  if (resource.empty() && !rest.starts_with(':')) return pass_on(request, endpoint, rest, proxy);
  if (resource.empty() || request.method != "POST") return std::nullopt;
  if (rest == ":predict") return predict(request, endpoint, proxy);
  if (rest == ":rawPredict" || rest == ":streamRawPredict")
    return pass_on(request, endpoint, "", proxy, location_of(request));
  return std::nullopt;
}

}  // namespace cogway::server::vertex
