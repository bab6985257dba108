#include "server/server.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "runner/configuration.hpp"
#include "server/access.hpp"
#include "server/dispatcher.hpp"
#include "server/http.hpp"
#include "server/kfp/routes.hpp"
#include "server/listener.hpp"
#include "server/page/page.hpp"
#include "server/submissions.hpp"
#include "server/vertex/routes.hpp"
#include "store/leases.hpp"

namespace cogway::server {
namespace {

Routes joined(std::initializer_list<Routes> parts) {
  Routes all;
  for (const auto& routes : parts) all.insert(all.end(), routes.begin(), routes.end());
  return all;
}

// "/v1/projects/P/locations/L/REST" as "/REST"; empty for any other path.
std::string_view below_location(std::string_view path) {
  if (!(consume(path, "/v1/") || consume(path, "/v1beta1/") || consume(path, "/ui/")) ||
      !path.starts_with("projects/"))
    return "";
  for (int part = 0; part < 4; ++part) path.remove_prefix(std::min(path.find('/', 1), path.size()));
  return path;
}

class Server {
 public:
  Server(const store::Home& home, Access access, runner::Origin origin, const Options& options)
      : home_(home),
        access_(std::move(access)),
        origin_(std::move(origin)),
        dispatcher_(home, origin_, proxy_, options.most_runs) {
    std::thread([this, is_on_demand = options.is_on_demand] { dispatcher_.run(is_on_demand); }).detach();
  }

  void attend(Channel& channel) {
    // A SQLite connection serves one thread.
    std::optional<runner::StateStore> state;
    converse(channel, {.admit =
                           [&](Request& request) {
                             page::needs_no_token(request) ? access_.check_site(request)
                                                           : access_.admit(request);
                             if (request.path.starts_with("/upload/"))
                               request.most_body_bytes = kMostUploadBytes;
                           },
                       .answer = [&](const Request& request) { return answer(request, state); },
                       .count = [&](unsigned status) { ++answers_.at(std::min(status / 100, 5U)); }});
  }

 private:
  Response answer(const Request& request, std::optional<runner::StateStore>& opened) {
    if (auto response = page::answer_file(request, memory_)) return std::move(*response);
    std::string_view path = request.path;
    const std::string_view resource = below_location(path);
    const bool is_of_serving = path.starts_with("/endpoints/") || resource.starts_with("/endpoints") ||
                               resource.starts_with("/models");
    if (is_of_serving) mark_caller(request);
    if (auto response = vertex::answer_prediction(request, resource, proxy_)) return std::move(*response);

    const bool is_kfps = consume(path, "/apis/v2beta1");
    const bool is_pages = !is_kfps && consume(path, "/page/api");
    const bool only_reads = request.method == "GET";
    if (only_reads && path == "/healthz") return json_response({{"multi_user", false}});
    runner::StateStore& state = opened ? *opened : opened.emplace(home_);
    if (only_reads && path == "/metrics") return metrics(state);
    Call call{request, state, dispatcher_, memory_, origin_of(request, state)};
    if (auto response = vertex::answer_storage(call)) return std::move(*response);
    const Json result = path == "/wake" ? hold_variables(request)
                        : is_kfps       ? route(kfp_routes_, path, call)
                        : is_pages      ? route(page_routes_, path, call)
                                        : route(vertex_routes_, resource, call);
    if (!only_reads) dispatcher_.wake();
    return json_response(result);
  }

  // Those of a deploy or an exec, by its origin's digest.
  Json hold_variables(const Request& request) {
    const Json variables = request.body.empty() ? Json() : parse_foreign_json(request.body);
    for (const auto& [origin, values] : variables.items()) dispatcher_.hold_secrets(origin, values);
    return Json::object();
  }

  runner::Origin origin_of(const Request& request, runner::StateStore& state) const {
    if (request.caller.empty()) return origin_;
    if (request.caller.size() == 1)
      return store::require_entry(state.database, store::kOrigin, request.caller[0])
          .body.get<runner::Origin>();
    const store::Run run = require_run(state, request.caller[0]);
    return {run.folder, run.options};
  }

  // A step whose result rests on the registry or an endpoint must not be cached.
  void mark_caller(const Request& request) const {
    if (request.caller.size() == 2)
      try_open(home_.call_mark(file_name_for(request.caller[0]), file_name_for(request.caller[1])),
               O_WRONLY | O_CREAT);
  }

  Response metrics(runner::StateStore& state) const {
    using plan::State;
    std::string text = "# HELP cogway_runs Stored runs.\n# TYPE cogway_runs gauge\n";
    for (const State each :
         {State::Pending, State::Running, State::Succeeded, State::Failed, State::Canceled})
      text += std::format("cogway_runs{{state=\"{}\"}} {}\n", name_of(each),
                          store::count_runs(state.database, each));
    size_t gpus = 0;
    size_t waiting = 0;
    for (const auto& lease : store::all_leases(state.database)) {
      gpus += lease.gpus.size();
      if (lease.attempt.empty()) ++waiting;
    }
    text += std::format(
        "# HELP cogway_gpus_held GPUs that steps hold.\n# TYPE cogway_gpus_held gauge\ncogway_gpus_held {}\n",
        gpus);
    text += std::format(
        "# HELP cogway_steps_waiting Steps that wait for resources.\n# TYPE cogway_steps_waiting "
        "gauge\ncogway_steps_waiting {}\n",
        waiting);
    text +=
        "# HELP cogway_http_responses_total Requests answered.\n# TYPE cogway_http_responses_total counter\n";
    for (const size_t kind : {2U, 4U, 5U})
      text +=
          std::format("cogway_http_responses_total{{status=\"{}xx\"}} {}\n", kind, answers_.at(kind).load());
    return {.content_type = "text/plain; version=0.0.4", .body = std::move(text)};
  }

  const store::Home& home_;
  Access access_;
  runner::Origin origin_;
  Proxy proxy_;
  Dispatcher dispatcher_;
  page::Memory memory_{home_};
  Routes page_routes_ =
      joined({page::run_routes(), page::log_routes(), page::artifact_routes(), page::serving_routes()});
  Routes kfp_routes_ = joined(
      {kfp::experiment_routes(), kfp::pipeline_routes(), kfp::run_routes(), kfp::recurring_run_routes()});
  Routes vertex_routes_ = joined({vertex::job_routes(), vertex::model_routes(), vertex::endpoint_routes()});
  std::array<std::atomic<uint64_t>, 6> answers_{};  // By the status's first digit.
};

// Steps that still run know the last server's port.
std::unique_ptr<Listener> listen_locally(int last_port) {
  try {
    return std::make_unique<Listener>("127.0.0.1", last_port);
  } catch (const Error&) {
    return std::make_unique<Listener>("127.0.0.1", 0);
  }
}

}  // namespace

void serve(const store::Home& home, const Options& options, const Json& settings,
           const std::function<void(const std::string& address, const std::string& token)>& on_ready) {
  const Fd lock = open_file(home.server_lock(), O_RDWR | O_CREAT);
  const runner::ServerNote last = runner::read_server_note(home);
  if (!try_lock(lock))
    bad_environment(
        "process {0} serves {1} already, on port {2}. Use that one, or end it with `kill {0}`: its runs and "
        "replicas go on",
        last.pid, home.root(), last.port);
  runner::write_server_note(lock, {.port = last.port});
  // Both change this process's variables, which only holds while it has one thread.
  runner::Origin origin = runner::Origin::here(settings);
  const Access access{home, take_tokens(home), options.certificate.empty() ? "http" : "https",
                      options.host_names};
  runner::load_settings(home, origin.folder, origin.options);

  const Tls tls = options.certificate.empty() ? nullptr : load_tls(options.certificate, options.key);
  const bool is_local = !tls && (options.host == "127.0.0.1" || options.host == "localhost");
  const auto listener = is_local && options.port == 0
                            ? listen_locally(last.port)
                            : std::make_unique<Listener>(options.host, options.port);
  if (!listener->is_loopback() && !tls && !options.allows_plain_http) {
    bad_input(
        "on {} the token would cross the network unencrypted. Pass --tls-certificate and --tls-key, or "
        "--allow-plain-http on a network that you trust",
        options.host);
  }
  const auto for_commands = is_local ? nullptr : listen_locally(last.port);
  Server server(home, access, std::move(origin), options);
  const std::function<void(Channel&)> attend = [&](Channel& channel) { server.attend(channel); };
  if (for_commands) std::thread([&] { for_commands->accept_all(nullptr, attend); }).detach();
  runner::write_server_note(lock, {(is_local ? listener : for_commands)->port(), getpid()});
  on_ready(
      std::format("{}://{}:{}", access.scheme,
                  contains(options.host, ":") ? "[" + options.host + "]" : options.host, listener->port()),
      access.tokens.front());
  listener->accept_all(tls, attend);
}

}  // namespace cogway::server
