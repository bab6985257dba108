// The commands that change what an endpoint serves.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/secrets.hpp"
#include "cli/endpoints.hpp"
#include "cli/terminal.hpp"
#include "runner/configuration.hpp"
#include "runner/pipeline_secrets.hpp"

namespace cogway::cli {
namespace {

using namespace serving;

constexpr useconds_t kPollMicros = 20'000;

// Nothing if it has died meanwhile.
runner::LocalServer wake_server(runner::StateStore& state, const Json& variables) {
  runner::LocalServer server = runner::reach_server(state.home);
  try {
    ask(server, {.method = "POST", .path = "/wake", .body = dump(variables)});
  } catch (const server::Refusal&) {
    return {};
  }
  return server;
}

// Returns the deployment once it is neither starting nor draining. A server that dies meanwhile is replaced.
store::Entry await(runner::StateStore& state, const std::string& id, const Json& variables = {}) {
  std::string said;
  for (runner::LocalServer server;; usleep(kPollMicros)) {
    if (!server.use || !is_locked(state.home.server_lock())) server = wake_server(state, variables);
    store::Entry entry = store::require_entry(state.database, store::kDeployment, id);
    if (entry.state != kStarting && entry.state != kDraining) return entry;
    const std::string detail = entry.body["detail"];
    if (entry.state == kStarting && !detail.empty() && std::exchange(said, detail) != detail)
      print_error(std::format("{}: {}\n", entry.title, detail));
  }
}

void say_called_off(const Strings& titles) {
  for (const auto& title : titles) print_error(std::format("the deploy of {} is called off\n", title));
}

// `is_turned_away` is asked under the store's lock, so that no other deploy comes in between.
int roll_out(runner::StateStore& state, const store::Entry& endpoint, const std::string& title,
             Deployment deployment, const Arguments& arguments,
             const std::function<bool(const std::string& id)>& is_turned_away = nullptr) {
  Findings findings;
  deployment.replaces = true;
  // `--secret NAME` and `--env NAME` mean this command's variables. The server starts the replicas, and must
  // have them before it can see the deployment.
  const Json variables = runner::collect_variables(state.home, deployment.origin);
  const auto server = variables.is_null() ? runner::LocalServer() : wake_server(state, variables);
  const std::string id = serving::deploy(state, endpoint, title, std::move(deployment), findings).id;
  if (is_turned_away && is_turned_away(id)) return kRunFailed;
  say_called_off(call_off_deploys(state.database, endpoint, "a later deploy", id));
  state.database.commit(true);
  print_findings(findings);
  const store::Entry entry = await(state, id, variables);
  const bool has_failed = entry.state == kFailed;
  print_error(has_failed ? std::format("{} {} gets no traffic: {}\n", colored("failed:", Color::Red), title,
                                       text_of(entry.body["detail"]))
                         : std::format("{} serves {}\n", endpoint.title, title));
  print_endpoint(state, endpoint.id, arguments);
  return has_failed ? kRunFailed : kSucceeded;
}

// Why the gate turns the version away; empty if it does not.
std::string objection_to(runner::StateStore& state, const Version& version,
                         const std::optional<store::Entry>& endpoint, const std::string& gate,
                         const std::string& own_id) {
  const bool wants_less = gate.ends_with(":min");
  const bool has_direction = wants_less || gate.ends_with(":max");
  const std::string metric = has_direction ? gate.substr(0, gate.size() - 4) : gate;
  const auto sounds_like_a_cost = [&](const char* word) { return contains("_" + lowercase(metric), word); };
  if (!has_direction && std::ranges::any_of(std::array{"loss", "err", "perplexity", "latency", "_eer", "_wer",
                                                       "_cer", "_mse", "_rmse", "_mae"},
                                            sounds_like_a_cost))
    bad_input("--if-better {0}: say which way is better, as {0}:min or {0}:max", excerpt(metric));
  const auto value_of = [&](const Version& each) {
    const Json& metrics = each.entry.body["metrics"];
    if (!metrics.contains(metric))
      bad_input("{} has no metric '{}'. {}", each.name(), excerpt(metric),
                suggest(metric, keys_of(metrics.get_ref<const Json::object_t&>())));
    return metrics[metric].get<double>();
  };
  const double offered = value_of(version);
  if (!endpoint) return "";
  auto rivals = starting_on(state.database, *endpoint);
  if (auto current = main_deployment(state.database,
                                     store::require_entry(state.database, store::kEndpoint, endpoint->id)))
    rivals.push_back(std::move(*current));
  for (const store::Entry& entry : rivals) {
    if (entry.id == own_id) continue;
    if (text_of(entry.body["version"]).empty())
      bad_input("the endpoint serves {}, which has no metrics to compare with", entry.title);
    const Version rival = version_with_id(state.database, entry.body["version"]);
    const double held = value_of(rival);
    if (wants_less ? offered >= held : offered <= held)
      return std::format("{} is not deployed: its {} of {} is no better than the {} of {}", version.name(),
                         metric, offered, held, rival.name());
  }
  return "";
}

Json json_in(const std::string& path) {
  const std::string text = read_request(path);
  try {
    return parse_foreign_json(text);
  } catch (const Error& error) {
    bad_input("{}: {}", path, error.what());
  }
}

Deployment wanted_by(const Arguments& arguments) {
  const ServingArguments& given = arguments.serving;
  Deployment deployment{.origin = runner::Origin::here(arguments.submission.settings),
                        .count = given.replicas,
                        .predict_path = given.path,
                        .share = given.traffic};
  if (!given.gpus.empty()) {
    const plan::GpuRequest gpus =
        plan::parse_gpu_request(parse_integer(given.gpus) ? ":" + given.gpus : given.gpus);
    deployment.machine = {{"acceleratorType", gpus.model.name()}, {"acceleratorCount", gpus.count}};
  }
  if (!given.verify.empty())
    deployment.verify = {{"request", json_in(given.verify[0])}, {"expected", json_in(given.verify[1])}};
  const auto patience = given.patience.empty() ? 0 : parse_duration(given.patience);
  if (!patience)
    bad_input("--wait: '{}' is not a duration. Give one such as 90s or 1h", excerpt(given.patience));
  deployment.patience = *patience;
  return deployment;
}

// The stored documents have only markers, so the secrets in the file become variables of this command.
void load_service(const store::Home& home, const std::string& path, Deployment& deployment) {
  const runner::Storable storable = runner::make_storable(formats::load_source(path));
  deployment.documents = storable.documents;
  const targets::Settings given =
      runner::load_settings(home, deployment.origin.folder, deployment.origin.options);
  Json& settings = deployment.origin.options.front()["settings"];
  std::set<std::string> declared;
  for (const auto& entry : member(deployment.documents.front(), "secrets").items())
    declared.insert(entry.key());
  for (const auto& [label, value] : storable.secrets) {
    const std::string name = variable_of_label(label);
    declared.insert(name);
    if (name == label && !given.secrets.contains(name) && !given.variables.contains(name))
      settings["env"].push_back(std::format("{}={}", name, value));
  }
  settings = runner::without_secret_values(
      settings,
      [&](const std::string& name, const std::string& /*value*/) { return declared.contains(name); });
}

}  // namespace

int deploy(runner::StateStore& state, const Arguments& arguments) {
  const ServingArguments& given = arguments.serving;
  if (given.models.empty() == given.service.empty()) bad_input("give either a MODEL or --service FILE");
  Deployment deployment = wanted_by(arguments);
  std::optional<store::Entry> endpoint;
  if (store::entry_titled(state.database, store::kEndpoint, "", given.name) ||
      store::entry_with_id(state.database, store::kEndpoint, given.name))
    endpoint = find_named(state.database, store::kEndpoint, given.name);
  std::string title = given.service;
  Version version;
  const auto is_turned_away = [&](const std::string& own_id) {
    const std::string objection =
        given.gate.empty() ? "" : objection_to(state, version, endpoint, given.gate, own_id);
    if (objection.empty()) return false;
    state.database.roll_back();
    print_error(objection + "\n");
    print_endpoint(state, endpoint.value().id, arguments);
    return true;
  };
  if (given.service.empty()) {
    version = find_version(state.database, given.models.front());
    if (is_turned_away("")) return kRunFailed;
    title = version.name();
    deployment.version = version.entry.id;
  } else {
    load_service(state.home, given.service, deployment);
  }
  const bool is_new = !endpoint;
  if (is_new) {
    state.database.begin();
    endpoint = store::entry_titled(state.database, store::kEndpoint, "", given.name);
    if (!endpoint) endpoint = add_endpoint(state.database, given.name);
    state.database.commit();
  }
  try {
    return roll_out(state, *endpoint, title, std::move(deployment), arguments, is_turned_away);
  } catch (const Error&) {
    // A refused deploy leaves nothing behind.
    state.database.roll_back();
    state.database.begin();
    if (is_new && !store::latest_entry(state.database, store::kDeployment, endpoint->id))
      store::remove(state.database, *endpoint);
    state.database.commit();
    throw;
  }
}

int roll_back(runner::StateStore& state, const Arguments& arguments) {
  store::Database& database = state.database;
  database.begin();
  const store::Entry endpoint = find_named(database, store::kEndpoint, arguments.serving.name);
  const auto [called_off, stopped] = serving::roll_back(database, endpoint);
  say_called_off(called_off);
  database.commit(true);
  if (stopped) return roll_out(state, endpoint, stopped->title, stopped->body.get<Deployment>(), arguments);
  for (const auto& entry : store::entries_of(database, store::kDeployment, endpoint.id)) {
    if (entry.state == kDraining) await(state, entry.id);
  }
  print_endpoint(state, endpoint.id, arguments);
  return kSucceeded;
}

int delete_endpoint(runner::StateStore& state, const Arguments& arguments) {
  state.database.begin();
  const store::Entry endpoint = find_named(state.database, store::kEndpoint, arguments.serving.name);
  auto deployments = live_deployments(state.database);
  std::erase_if(deployments, [&](const store::Entry& entry) { return entry.parent != endpoint.id; });
  for (const auto& entry : deployments) undeploy(state.database, entry);
  state.database.commit();
  for (const auto& entry : deployments) await(state, entry.id);
  remove_endpoint(state.database, endpoint);
  state.database.commit();
  if (arguments.as_json) print_json({{"deleted", endpoint.title}});
  return kSucceeded;
}

}  // namespace cogway::cli
