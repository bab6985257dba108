#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/secrets.hpp"
#include "launcher/metrics_mask.hpp"
#include "launcher/remote/stream.hpp"
#include "plan/artifact.hpp"
#include "targets/cluster/http.hpp"
#include "targets/cluster/places.hpp"
#include "targets/slurm/slurm_target.hpp"
#include "targets/ssh/wire.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::ssh {
namespace {

// Other machines write the logs, so nothing tells when they have grown.
constexpr int kLogInterval = 500;
constexpr int kMostPiecesAtOnce = 8;

void tell(const Json& message) {
  if (!send(STDOUT_FILENO, message)) _exit(0);
}

Strings secrets_in(const Settings& settings) {
  Strings secrets;
  const auto add = [&](const ValueSources& sources, bool are_secrets) {
    for (const auto& [name, source] : sources) {
      const std::string value(trim(source.read().value_or("")));
      if (are_secrets || looks_like_secret(name, value)) secrets.push_back(value);
    }
  };
  add(settings.variables, false);
  add(settings.secrets, true);
  add(settings.marked_secrets, true);
  for (const auto& entry : settings.kubernetes_secrets) add(entry.second, true);
  return secrets;
}

class Agent {
 public:
  Agent(const std::string& folder, const Json& hello)
      : home_(absolute_path(folder, current_folder())),
        settings_(settings_from(hello.at("settings"))),
        facts_(facts_from(hello.at("facts"))),
        source_(hello.at("source")) {
    settings_.is_agent = true;
    if (!settings_.far_root.empty())
      settings_.root = settings_.far_root.substr(plan::bucket_of(settings_.far_root).size());
    if (settings_.root.empty()) renamed_[facts_.root] = home_.shared_root();
    renamed_[facts_.workspace] = home_.workspace(facts_.id);
    for (std::string* path : {&facts_.root, &facts_.workspace})
      *path = renamed_.contains(*path) ? renamed_[*path] : *path;
    // rclone finds the target's credentials there.
    for (const auto& [name, value] : given_variables(settings_)) {
      if (name.starts_with("AWS_") || name.starts_with("RCLONE_")) setenv(name.c_str(), value.c_str(), 1);
    }
    Findings findings;
    if (auto read = formats::read_pipeline(source_, findings, hello.at("caller")).plan)
      plan_ = std::move(*read);
    around_.emplace(Surroundings{
        home_, plan_, facts_,
        [this](const std::string& path, const storage::Filter& filter) { return digest_of(path, filter); },
        [](std::string_view message) { tell({{"say", message}}); }, source_});
    target_ = slurm::make_target(*around_, settings_);
  }

  void serve() {
    tell({{"reply", home_.root()}});
    for (;;) {
      std::array<pollfd, 2> sources{{{STDIN_FILENO, POLLIN, 0}, {target_->descriptor(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), tails_.empty() ? -1 : kLogInterval);
      const auto message = sources[0].revents != 0 ? receive(STDIN_FILENO) : Json();
      if (!message) return;
      if (message->contains("call")) {
        answer(*message);
      } else {
        if (message->contains("follow")) follow((*message)["follow"]);
        report();
      }
    }
  }

 private:
  struct Tails {
    launcher::Tail log;
    launcher::Tail metrics;
  };

  std::string digest_of(const std::string& path, const storage::Filter& filter) {
    std::string& digest = digests_[path + storage::signature_of(path, filter).text];
    return digest.empty() ? digest = storage::digest_of(path, filter) : digest;
  }

  // The caller's engine has filled in paths of its own machine.
  plan::Job job_in(const Json& message) const {
    Json job = message.at("job");
    std::string inputs = dump(job["inputs"]);
    for (const auto& [theirs, ours] : renamed_) inputs = replace_all(inputs, theirs, ours);
    job["inputs"] = Json::parse(inputs);
    return job_from(job, plan_, facts_);
  }

  void watch_files(const std::string& token, int64_t log_offset, int64_t metrics_offset) {
    tails_.emplace(token, Tails{launcher::Tail(home_.log(facts_.id, token), log_offset),
                                launcher::Tail(home_.metrics(facts_.id, token), metrics_offset)});
  }

  // The attempts that the caller waits for, each with the sizes of its copies and its wish to stop.
  void follow(const Json& attempts) {
    for (const auto& [token, state] : attempts.items()) {
      if (!tails_.contains(token) && !ended_.contains(token)) {
        watch_files(token, state["log"], state["metrics"]);
        target_->adopt(token);
      }
      if (state["stop"] > 0) target_->cancel(token, state["stop"] > 1);
    }
  }

  void report() {
    const std::vector<Ended> ended = target_->wait(0);
    for (const auto& [token, reason] : target_->take_waiting()) tell({{"token", token}, {"reason", reason}});
    for (auto& [token, tails] : tails_) {
      const bool is_last = std::ranges::count(ended, token, &Ended::token) > 0;
      for (const auto& [name, tail] : {std::pair{"log", &tails.log}, {"metrics", &tails.metrics}}) {
        for (int count = 0; is_last || count < kMostPiecesAtOnce; ++count) {
          const bool are_metrics = tail == &tails.metrics;
          std::string piece = tail->read(are_metrics && !is_last);
          if (piece.empty()) break;
          // The launcher masks this file too, but only some time after the step has written to it.
          if (are_metrics) launcher::mask_metrics(mask_, piece);
          tell({{"token", token}, {name, piece}});
        }
      }
    }
    for (const auto& [token, exit] : ended) {
      tell({{"token", token}, {"exit", encode(exit)}});
      tails_.erase(token);
      ended_.insert(token);
    }
  }

  void answer(const Json& message) {
    Findings findings;
    try {
      Json value = perform(message["call"], message, findings);
      tell({{"reply", std::move(value)}, {"findings", findings.all()}});
    } catch (const Outage& outage) {
      tell({{"error", outage.what()}, {"is_outage", true}});
    } catch (const Error& error) {
      tell({{"error", error.what()}, {"blame", error.blame()}});
    }
  }

  Json perform(const std::string& call, const Json& message, Findings& findings) {
    if (call == "examine") return target_->examine(findings);
    if (call == "inspect") return target_->inspect(job_in(message), findings);
    if (call == "fit") return target_->fit_of(job_in(message), *job_in(message).placement);
    if (call == "identify") return identify(message);
    if (call == "signature") return storage::signature_of(message["path"]).text;
    if (call == "has_checkpoint") return target_->has_checkpoint(job_in(message));
    if (call == "delete_volume") return target_->delete_volume(message["name"]);
    if (call == "prepare") target_->prepare(findings);
    if (call == "promise_volume") target_->promise_volume(message["name"]);
    if (call == "create_volume") target_->create_volume(message["name"], {});
    if (call == "submit") submit(message);
    if (call != "finish") return {};
    target_->expect_leftovers();
    target_->finish();
    for (const auto& folder :
         {home_.attempts(facts_.id), home_.scratch(facts_.id), home_.snapshots(facts_.id)})
      remove_tree(folder);
    return {};
  }

  Json identify(const Json& message) {
    auto identity = target_->identify(job_in(message), message["may_build"]);
    if (!identity) return {};
    for (const auto& path : message["imports"].get<Strings>()) {
      identity->parts["content of " + path] = "#" + digest_of(path, {});
      identity->can_change = true;
    }
    return *identity;
  }

  void submit(const Json& message) {
    auto attempt = message["attempt"].get<Attempt>();
    const std::string root =
        settings_.root.empty() || plan::is_remote(settings_.root) ? home_.artifacts() : settings_.root;
    attempt.output_folder =
        std::format("{}/{}/{}", root, facts_.id, fs::path(attempt.output_folder).filename().string());
    target_->submit(job_in(message), attempt);
    watch_files(attempt.token, 0, 0);
  }

  store::Home home_;
  Settings settings_;
  launcher::Mask mask_{secrets_in(settings_)};
  plan::RunFacts facts_;
  formats::Source source_;
  plan::Plan plan_;
  std::map<std::string, std::string> renamed_;
  std::map<std::string, std::string> digests_;
  std::optional<Surroundings> around_;
  std::unique_ptr<Elsewhere> target_;
  std::map<std::string, Tails> tails_;
  std::set<std::string> ended_;
};

}  // namespace

int serve(const std::string& folder) {
  try {
    if (const auto hello = receive(STDIN_FILENO)) Agent(folder, *hello).serve();
    return 0;
  } catch (const std::exception& failure) {
    tell({{"error", failure.what()}, {"blame", Blame::Environment}});
    return 1;
  }
}

}  // namespace cogway::targets::ssh
