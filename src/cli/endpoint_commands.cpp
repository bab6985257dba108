// The commands that look at an endpoint or call it.
#include <unistd.h>

#include "cli/endpoints.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

constexpr Millis kPatience = 3'600'000;
constexpr size_t kMostShownDeployments = 10;

}  // namespace

server::Response ask(const runner::LocalServer& server, server::Request request) {
  request.path = "/t/" + server.token + request.path;
  return std::make_shared<server::Client>(server.port)->send(request, kPatience);
}

std::string read_request(const std::string& path) {
  std::string text = path == "-" ? read_all(STDIN_FILENO, "standard input") : formats::read_users_file(path);
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

void print_endpoint(runner::StateStore& state, const std::string& id, const Arguments& arguments) {
  const Json document =
      serving::document_of(state, store::require_entry(state.database, store::kEndpoint, id));
  if (arguments.as_json) {
    print_json(document);
    return;
  }
  std::vector<Strings> rows{{"MODEL", "STATE", "TRAFFIC", "REPLICAS' RUNS", ""}};
  const Json& deployments = document["deployments"];
  for (auto each = deployments.rbegin(); each != deployments.rend(); ++each) {
    if (rows.size() > kMostShownDeployments && (*each)["state"] != serving::kServing) continue;
    Strings runs;
    for (const Json& replica : (*each)["replicas"]) runs.push_back(text_of(replica["run"]).substr(0, 8));
    rows.push_back({(*each)["model"], (*each)["state"], dump((*each)["traffic"]) + "%", join(runs, " "),
                    excerpt(text_of((*each)["detail"]), 100)});
  }
  print(table(rows) +
        (document["url"].is_null() ? "no server runs, so it takes no requests. Start one with `cogway serve`"
                                   : "at " + text_of(document["url"])) +
        "\n");
}

int show_endpoint(runner::StateStore& state, const Arguments& arguments) {
  print_endpoint(state, serving::find_named(state.database, store::kEndpoint, arguments.serving.name).id,
                 arguments);
  return kSucceeded;
}

int list_endpoints(runner::StateStore& state, const Arguments& arguments) {
  Json list = Json::array();
  std::vector<Strings> rows{{"ENDPOINT", "SERVES"}};
  for (const auto& endpoint : store::entries_of(state.database, store::kEndpoint)) {
    Strings shares;
    for (const Json& deployment : list.emplace_back(serving::document_of(state, endpoint))["deployments"]) {
      if (deployment["traffic"] > 0)
        shares.push_back(std::format("{} {}%", text_of(deployment["model"]), dump(deployment["traffic"])));
    }
    rows.push_back({endpoint.title, shares.empty() ? "nothing" : join(shares, ", ")});
  }
  arguments.as_json ? print_json({{"endpoints", list}}) : print(table(rows));
  return kSucceeded;
}

int predict(runner::StateStore& state, const Arguments& arguments) {
  const ServingArguments& given = arguments.serving;
  const store::Entry endpoint = serving::find_named(state.database, store::kEndpoint, given.name);
  if (!given.path.empty() &&
      (!given.path.starts_with('/') || given.path.find_first_of(" \r\n") != std::string::npos))
    bad_input("--path: '{}' is not a path. Give one such as /v1/completions", excerpt(given.path));
  server::Request request{.method = "POST",
                          .path = "/endpoints/" + endpoint.id + given.path,
                          .headers = {{"content-type", "application/json"}}};
  const bool is_json = trim(given.request).find_first_of("{[") == 0;
  request.body = is_json ? given.request : read_request(given.request);
  const server::Response response = ask(runner::reach_server(state.home), std::move(request));
  const bool is_good = response.status / 100 == 2;
  const auto show = is_good ? print : print_error;
  char last = '\n';
  for (std::string piece = response.body;
       !piece.empty() || (response.more && !(piece = response.more()).empty()); piece.clear()) {
    show(piece);
    last = piece.back();
  }
  if (last != '\n') show("\n");
  return is_good ? kSucceeded : kRunFailed;
}

}  // namespace cogway::cli
