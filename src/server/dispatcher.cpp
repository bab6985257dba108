#include "server/dispatcher.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <print>

#include "base/hash.hpp"
#include "server/schedules.hpp"

namespace cogway::server {
namespace {

// Drivers that an earlier server or a user started end without a word to us.
constexpr Millis kLongestSleep = 1000;
constexpr Millis kRolloutInterval = 50;
constexpr Millis kPauseAfterKill = 1000;
// What kept it from going on, such as a full disk or a missing secret, takes a person to mend.
constexpr Millis kPauseAfterFailure = 30'000;

}  // namespace

Dispatcher::Dispatcher(const store::Home& home, const runner::Origin& origin, Proxy& proxy, size_t most_runs)
    : state_(home),
      origin_(origin),
      most_runs_(most_runs),
      wakes_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      rollouts_(state_, proxy, [this] { wake(); }, std::bind_front(&Dispatcher::hold_secrets, this)) {
  rollouts_.tend();  // The first request must find the endpoints.
}

void Dispatcher::hold_secrets(const std::string& owner_id, const formats::BakedSecrets& secrets) {
  const std::lock_guard lock(mutex_);
  if (!secrets.empty()) secrets_[owner_id] = secrets;
}

formats::BakedSecrets Dispatcher::get_secrets(const store::Run& run) {
  const Json& version =
      member(member(run.filing.origin, "pipeline_version_reference"), "pipeline_version_id");
  formats::BakedSecrets secrets;
  const std::lock_guard lock(mutex_);
  for (const auto& owner_id : {run.id, run.filing.schedule, text_of(version)}) {
    if (const auto held = secrets_.find(owner_id); held != secrets_.end())
      secrets.insert(held->second.begin(), held->second.end());
  }
  return secrets;
}

Environment Dispatcher::get_variables(const store::Run& run) {
  // The first layer of a run's options is that of the command it came from.
  const runner::Origin origin{run.folder,
                              run.options.empty() ? Json::array() : Json::array({run.options.front()})};
  const std::lock_guard lock(mutex_);
  for (const auto& origin_id : {text_of(member(run.filing.origin, "deploy")), hash_of(dump(origin))}) {
    if (const auto held = secrets_.find(origin_id); held != secrets_.end()) return held->second;
  }
  return {};
}

void Dispatcher::wake() const {
  eventfd_write(wakes_.get(), 1);
}

void Dispatcher::run(bool ends_when_idle) {
  for (;;) {
    Millis sleep = kLongestSleep;
    try {
      state_.database.roll_back();
      sleep = tend();
      if (ends_when_idle) end_if_idle();
    } catch (const std::exception& failure) {
      std::println(stderr, "cannot tend runs and endpoints: {}", failure.what());
    }
    std::vector<pollfd> sources{{wakes_.get(), POLLIN, 0}};
    for (const auto& entry : drivers_) sources.push_back({entry.second.end.get(), POLLIN, 0});
    poll(sources.data(), sources.size(), static_cast<int>(sleep));
    eventfd_t ignored = 0;
    eventfd_read(wakes_.get(), &ignored);
  }
}

Millis Dispatcher::tend() {
  using plan::State;
  store::Database& database = state_.database;
  reap();
  const Millis longest = rollouts_.tend() ? kRolloutInterval : kLongestSleep;
  const auto next_due = start_due_runs(state_, origin_, std::bind_front(&Dispatcher::hold_secrets, this));
  const Strings canceling = store::canceling_runs(database);
  // What kept a run from going on does not keep it from being stopped.
  for (auto& [id, instant] : not_before_) {
    if (std::ranges::count(canceling, id) > 0) instant = std::min(instant, now() + kPauseAfterKill);
  }
  // Replicas take no place, and nor does a run that is only to be stopped, which may be anyone's.
  for (const auto& ids : {canceling, store::served_runs(database, State::Pending, true),
                          store::served_runs(database, State::Running, true)}) {
    for (const auto& id : ids) start(id);
  }
  // In this order, a run that begins meanwhile is counted twice rather than never.
  const Strings pending =
      store::served_runs(database, State::Pending, false, static_cast<int64_t>(most_runs_));
  Strings ids = store::served_runs(database, State::Running, false);
  for (const auto& id : pending) {
    if (ids.size() < most_runs_ && std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  for (const auto& id : ids) start(id);
  return next_due ? std::clamp<Millis>(*next_due - get_wall_time(), 0, longest) : longest;
}

void Dispatcher::end_if_idle() {
  // Whoever comes while this is held waits, and then starts another server.
  const Fd users = open_file(state_.home.server_users(), O_RDWR | O_CREAT);
  if (!drivers_.empty() || !try_lock(users)) return;
  store::Database& database = state_.database;
  const auto has_runs = [&](plan::State state) {
    return !store::served_runs(database, state, false, 1).empty();
  };
  if (!has_runs(plan::State::Pending) && !has_runs(plan::State::Running) &&
      serving::live_deployments(database).empty() &&
      store::ids_in_state(database, store::kSchedule, "ENABLED").empty())
    _exit(0);
}

void Dispatcher::reap() {
  std::erase_if(not_before_, [](const auto& entry) { return entry.second <= now(); });
  std::erase_if(drivers_, [&](const auto& entry) {
    int status = 0;
    if (waitpid(entry.second.id, &status, WNOHANG) == 0) return false;
    if (status != 0)
      not_before_[entry.first] = now() + (WIFSIGNALED(status) ? kPauseAfterKill : kPauseAfterFailure);
    return true;
  });
}

void Dispatcher::start(const std::string& run_id) {
  if (drivers_.contains(run_id) || not_before_.contains(run_id) || state_.home.is_driven(run_id)) return;
  make_folders(state_.home.run(run_id));
  const Fd log = open_file(state_.home.driver_log(run_id), O_WRONLY | O_CREAT | O_APPEND);
  const store::Run run = store::run_with_id(state_.database, run_id).value_or(store::Run());
  Environment environment = get_variables(run);
  environment.merge(caller_environment());
  if (const auto secrets = get_secrets(run); !secrets.empty()) environment[kSecretsVariable] = dump(secrets);
  environment["COGWAY_HOME"] = state_.home.root();
  const pid_t id = spawn({.program = "/proc/self/exe",
                          .argv = {"cogway", "drive", run_id},
                          .environment = std::move(environment),
                          .errors = log.get(),
                          .own_session = true});
  drivers_[run_id] = {id, watch_process(id)};
}

}  // namespace cogway::server
