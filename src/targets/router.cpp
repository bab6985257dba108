#include "targets/router.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "launcher/record.hpp"
#include "plan/artifact.hpp"
#include "python/interpreters.hpp"
#include "python/version_resolver.hpp"
#include "targets/cluster/http.hpp"
#include "targets/kubernetes/kubernetes_target.hpp"
#include "targets/local/local_target.hpp"
#include "targets/routes.hpp"
#include "targets/slurm/slurm_target.hpp"
#include "targets/ssh/ssh_target.hpp"
#include "targets/submission_queue.hpp"
#include "targets/tickets.hpp"
#include "targets/vertex/vertex_target.hpp"

namespace cogway::targets {
namespace {

using plan::Job;

struct Candidate {
  const Settings* settings;
  const plan::Placement* placement;
  bool is_wished_for = true;
};

void note_custom_job_fields(Job& job) {
  const auto note = [&](const Json& fields) {
    for (const auto& entry : fields.items()) {
      if (entry.key() != "machineSpec" && entry.key() != "machineType" &&
          !entry.key().starts_with("accelerator"))
        job.notes.push_back(std::format("a CustomJob's {} has no meaning off Vertex AI", entry.key()));
    }
  };
  for (const Json& fields : job.custom_job) note(fields);
  for (const Job& process : job.members) {
    note(process.program().worker_pool);
    note(member(process.program().worker_pool, "machineSpec"));
  }
}

class Router final : public Target {
 public:
  Router(const Surroundings& around, const Settings& settings)
      : around_(around),
        settings_(settings),
        here_(settings.kind == Kind::Local ? settings : *settings.others.at("local")),
        machine_(local::make_target(around, here_)) {}

  const engine::Capacity& capacity() override { return machine_->capacity(); }

  void place(Job& job) override {
    if (job.program().placements.empty()) return take(job, {&by_rules(job), nullptr});
    const auto [entry, is_new] = candidates_.try_emplace(job.path);
    if (is_new) entry->second = rank_candidates(job);
    take(job, entry->second.front());
  }

  bool move_on(Job& job, bool for_good) override {
    if (!has_alternatives(job)) return false;
    std::vector<Candidate>& candidates = candidates_[job.path];
    std::rotate(candidates.begin(), candidates.begin() + 1, candidates.end());
    if (for_good) candidates.pop_back();
    job.longest_wait = 0;
    take(job, candidates.front());
    return true;
  }

  std::string inspect(const Job& job, Findings& findings) override {
    if (!settings_.rules.empty()) inspect_crossings(job, findings);
    return target_of(job).inspect(job, findings);
  }

  void prepare(Findings& findings) override {
    machine_->prepare(findings);
    for (const auto& entry : others_) entry.second->prepare(findings);
  }

  std::optional<Identity> identify(const Job& job, bool may_build) override {
    auto identity = target_of(job).identify(job, may_build);
    if (!identity || !identity->parts.contains("image") || !job.task->use_cache) return identity;
    // In an image, the component installs its packages anew for each attempt.
    const auto versions = version_resolver_.resolve_versions(
        python::recognise(job.program()).installs.value_or(python::Installs()),
        settings_named(job.target, settings_).pins, python::minor_version_of(job.image));
    if (!versions) identity->unseen = "the versions of its unpinned packages";
    if (versions && !versions->empty()) identity->parts["set of unpinned packages"] = *versions;
    return identity;
  }

  void submit(const Job& job, const Attempt& attempt) override {
    const Settings& settings = settings_named(job.target, settings_);
    Attempt own = attempt;
    if (job.is_elsewhere && has_alternatives(job)) own.patience = settings.patience;
    if (plan::is_remote(settings.root))
      own.output_uri = std::format("{}/{}/{}", settings.root, around_.facts.id,
                                   fs::path(own.output_folder).filename().string());
    if (!job.is_elsewhere && settings.prices) {
      make_folders(around_.home.attempts(around_.facts.id));
      write_file(around_.home.ticket(around_.facts.id, own.token), dump(ticket_for(job, own, settings)));
    }
    Target& target = target_of(job);
    if (job.is_elsewhere) {
      const auto submit_now = [this](const Job& queued_job, const Attempt& queued_attempt) {
        submit_to_cluster(queued_job, queued_attempt);
      };
      submissions_.try_emplace(&target, submit_now).first->second.submit(job, own);
    } else {
      target.submit(job, own);
    }
    if (&target != machine_.get()) owners_[own.token] = {&target, job.is_elsewhere};
  }

  void adopt(const std::string& token) override {
    const Json ticket = read_ticket(around_, token);
    if (!ticket.contains("where")) return machine_->adopt(token);
    Target& target = holder_of(ticket);
    target.adopt(token);
    owners_[token] = {&target, true};
  }

  bool is_elsewhere(const std::string& token) override {
    return owners_.contains(token) && owners_[token].is_elsewhere;
  }

  void cancel(const std::string& token, bool at_once) override {
    for (auto& entry : submissions_) {
      if (entry.second.cancel(token)) return;
    }
    (owners_.contains(token) ? *owners_[token].target : *machine_).cancel(token, at_once);
  }

  std::vector<Ended> wait(std::optional<Millis> timeout) override {
    if (others_.empty()) return machine_->wait(timeout);
    std::vector<Ended> ended;
    for (auto& entry : submissions_) {
      entry.second.poll(ended, waiting_);
      if (const auto retry_timeout = entry.second.get_timeout())
        timeout = std::min(timeout.value_or(*retry_timeout), *retry_timeout);
    }
    for (const Ended& each : ended) owners_.erase(each.token);
    const auto gather = [&](Target& target, std::optional<Millis> longest) {
      for (Ended& each : target.wait(longest)) {
        owners_.erase(each.token);
        ended.push_back(std::move(each));
      }
      for (Waiting& each : target.take_waiting()) waiting_.push_back(std::move(each));
    };
    for (const auto& entry : others_) {
      gather(*entry.second, 0);
      machine_->wake_at(entry.second->descriptor());
    }
    // Another may have taken the wake-up of an interrupt.
    const bool is_interrupted = std::exchange(interrupts_, interrupt_count()) != interrupt_count();
    gather(*machine_, ended.empty() && waiting_.empty() && !is_interrupted ? timeout : 0);
    return ended;
  }

  std::vector<Waiting> take_waiting() override { return std::exchange(waiting_, {}); }

  void finish() override {
    Findings findings;
    for (const auto& name : list_folder(used_folder())) {
      const Json ticket = Json::parse(read_file(used_folder() + "/" + name), nullptr, false);
      if (ticket.contains("where"))
        findings.attempt("", [&] { dynamic_cast<Elsewhere&>(holder_of(ticket)).expect_leftovers(); });
    }
    for (const auto& entry : others_) entry.second->finish();
    if (findings.has_errors())
      around_.say("not all of the run's objects could be removed: " + findings.errors_text());
    remove_tree(used_folder());
  }

  std::optional<std::string> signature_of(const std::string& uri) override {
    for (const auto& entry : others_) {
      if (auto signature = entry.second->signature_of(uri); signature != "") return signature;
    }
    return "";
  }

  bool is_over(const std::string& run_id, const std::string& token) override {
    return machine_->is_over(run_id, token);
  }
  std::optional<launcher::Exit> read_exit(const std::string& run_id, const std::string& token) override {
    const auto ticket = read_file_if_present(around_.home.ticket(run_id, token));
    if (ticket && Json::parse(*ticket, nullptr, false).contains("where")) return launcher::Exit{};
    return launcher::settle(around_.home.record(run_id, token));
  }
  bool has_checkpoint(const Job& job) override { return target_of(job).has_checkpoint(job); }

  // Which target's steps will mount a volume is not known yet, so each that may gets it.
  void promise_volume(const std::string& name) override {
    for (Target* target : volume_holders()) target->promise_volume(name);
  }

  void create_volume(const std::string& name, const Json& claim) override {
    for (Target* target : volume_holders()) target->create_volume(name, claim);
  }

  bool delete_volume(const std::string& name) override {
    return std::ranges::count_if(volume_holders(),
                                 [&](Target* target) { return target->delete_volume(name); }) > 0;
  }

 private:
  std::string used_folder() const { return around_.home.run(around_.facts.id) + "/clusters"; }

  void submit_to_cluster(const Job& job, const Attempt& attempt) {
    Target& target = target_of(job);
    target.submit(job, attempt);
    // Whichever process ends the run has to tidy there.
    if (used_.insert(&target).second) {
      make_folders(used_folder());
      const Json ticket = read_ticket(around_, attempt.token);
      write_file(used_folder() + "/" + hash_of(dump(ticket["where"])), dump(ticket));
    }
  }

  Target& target_with(const Settings& settings) {
    if (&settings == &here_) return *machine_;
    auto& target = others_[&settings];
    if (!target && settings.kind == Kind::Local) target = local::make_target(around_, settings);
    if (!target) target = make_elsewhere(around_, settings);
    return *target;
  }

  Target& target_of(const Job& job) { return target_with(settings_named(job.target, settings_)); }

  // A server is reached through a port of this machine.
  const Settings& by_rules(const Job& job) const {
    return job.program().server_port != 0 ? here_ : target_by_rules(job, settings_);
  }

  std::set<Target*> volume_holders() {
    std::set<Target*> holders{&target_with(settings_)};
    for (const Rule& rule : settings_.rules) {
      if (const Settings& other = settings_named(rule.target, settings_); other.kind != Kind::Vertex)
        holders.insert(&target_with(other));
    }
    return holders;
  }

  bool has_alternatives(const Job& job) const {
    return candidates_.contains(job.path) && candidates_.at(job.path).size() > 1;
  }

  void take(Job& job, const Candidate& candidate) {
    const Settings& settings = *candidate.settings;
    if (candidate.placement != nullptr) job.take(*candidate.placement);
    job.target = settings.name;
    job.is_elsewhere = settings.kind != Kind::Local;
    if (!job.is_elsewhere && has_alternatives(job)) job.longest_wait = settings.patience;
    if (!candidate.is_wished_for)
      job.notes.push_back(std::format("no target stands for the cloud {}, so the task runs on {}",
                                      excerpt(candidate.placement->cloud),
                                      job.is_elsewhere ? settings.name : "this machine"));
    if (settings.kind != Kind::Vertex) note_custom_job_fields(job);
    target_with(settings).place(job);
  }

  // The best first, and then those that are worth moving on to.
  std::vector<Candidate> rank_candidates(const Job& job) {
    using Flaws = std::tuple<bool, bool, bool>;
    std::multimap<std::tuple<Flaws, size_t, Fit, int>, Candidate> ranked;
    for (const plan::Placement& placement : job.program().placements) {
      Job placed = job;
      placed.take(placement);
      const bool may_choose =
          !placement.cloud.empty() && job.group_size < 2 && job.program().server_port == 0;
      std::vector<const Settings*> targets =
          may_choose ? targets_for_cloud(placement.cloud, settings_) : std::vector<const Settings*>();
      const bool is_wished_for = placement.cloud.empty() || !targets.empty() ||
                                 std::ranges::count(settings_.clouds, placement.cloud) > 0;
      if (targets.empty()) targets.push_back(&by_rules(placed));
      for (const Settings* settings : targets) {
        const Fit fit = target_with(*settings).fit_of(job, placement);
        ranked.emplace(std::tuple(Flaws{fit == Fit::NoEngine, fit == Fit::TooLarge, !is_wished_for},
                                  placement.preference, fit, placement.resources.gpus.count),
                       Candidate{settings, &placement, is_wished_for});
      }
    }
    std::vector<Candidate> candidates;
    const Flaws least = std::get<Flaws>(ranked.begin()->first);
    for (const auto& [cost, candidate] : ranked) {
      if (std::get<Flaws>(cost) != least ||
          (!candidates.empty() && (std::get<0>(least) || std::get<1>(least))))
        break;
      // One machine is the same whatever is asked of it.
      const bool is_repeat = candidate.settings->kind == Kind::Local &&
                             std::ranges::count(candidates, candidate.settings, &Candidate::settings) > 0;
      if (!is_repeat) candidates.push_back(candidate);
    }
    return candidates;
  }

  // What steps on two targets cannot hand each other.
  void inspect_crossings(const Job& job, Findings& findings) {
    for (const Json& volume : member(job.processes().front().pod, "volumes")) {
      const std::string claim = text_at(volume, "persistentVolumeClaim.claimName");
      const Settings& own = settings_named(job.target, settings_);
      const Settings* other = claim_users_.try_emplace(claim, &own).first->second;
      const bool is_same_folder =
          here_.claims.contains(claim) ||
          (own.kind != Kind::Kubernetes && other->kind != Kind::Kubernetes && !own.is_far && !other->is_far);
      if (claim.empty() || other == &own || is_same_folder) continue;
      findings.error(
          Error(Blame::Environment, std::format("steps on {} and on {} mount the claim '{}', and would each "
                                                "see a volume of their own. Send them to one target",
                                                other->name, own.name, excerpt(claim))),
          job.path);
    }
    const Settings& own = settings_named(job.target, settings_);
    const auto has_artifacts = [](const plan::Ports& ports) {
      return std::ranges::any_of(ports, [](const auto& port) { return port.second.is_artifact(); });
    };
    if (keeper_ != nullptr && keeper_ != &own && has_artifacts(job.component().inputs))
      findings.warn(Blame::Environment, job.path,
                    std::format("it cannot read artifacts that steps on {} keep under {}. A bucket as the "
                                "root serves all targets",
                                keeper_->name, keeper_->far_root));
    if (!own.far_root.empty() && own.root.empty() && has_artifacts(job.component().outputs)) keeper_ = &own;
  }

  // The settings may have changed since, and so may kubectl's current context.
  Target& holder_of(const Json& ticket) {
    const Json& where = ticket["where"];
    auto& found = holders_[dump(where)];
    if (found != nullptr) return *found;
    const std::string name = ticket["target"];
    const bool is_named = name == settings_.name || settings_.others.contains(name);
    const Settings* named = is_named && settings_named(name, settings_).kind == ticket["kind"]
                                ? &settings_named(name, settings_)
                                : nullptr;
    Findings ignored;
    ignored.attempt("", [&] {
      if (named != nullptr && whereabouts(*make_elsewhere(around_, *named), *named) == where)
        found = &target_with(*named);
    });
    if (found != nullptr) return *found;
    const Settings& former = former_settings_.emplace_back(Settings{.name = name,
                                                                    .kind = ticket["kind"],
                                                                    .options = where["options"],
                                                                    .root = where["root"],
                                                                    .far_root = where["far_root"],
                                                                    .root_uri = where["root_uri"],
                                                                    .buckets = settings_.buckets,
                                                                    .claims = settings_.claims});
    return *(found = &target_with(former));
  }

  struct Owner {
    Target* target = nullptr;
    bool is_elsewhere = false;
  };

  const Surroundings& around_;
  const Settings& settings_;
  const Settings& here_;
  std::unique_ptr<local::Machine> machine_;
  python::VersionResolver version_resolver_{around_.home.tools(), around_.say};
  std::deque<Settings> former_settings_;
  std::map<const Settings*, std::unique_ptr<Target>> others_;
  std::map<std::string, Target*> holders_;
  std::set<Target*> used_;
  std::map<Target*, SubmissionQueue> submissions_;
  std::map<std::string, Owner> owners_;  // By token, of those that machine_ does not have.
  std::map<std::string, std::vector<Candidate>> candidates_;  // By path.
  std::map<std::string, const Settings*> claim_users_;
  const Settings* keeper_ = nullptr;  // A target whose artifacts no other can read.
  std::vector<Waiting> waiting_;
  int interrupts_ = 0;
};

}  // namespace

std::unique_ptr<Target> make_router(const Surroundings& around, const Settings& settings) {
  return std::make_unique<Router>(around, settings);
}

std::unique_ptr<Elsewhere> make_elsewhere(const Surroundings& around, const Settings& settings) {
  if (settings.kind == Kind::Kubernetes) return kubernetes::make_target(around, settings);
  if (settings.kind == Kind::Vertex) return vertex::make_target(around, settings);
  return settings.options.contains("ssh") ? ssh::make_target(around, settings)
                                          : slurm::make_target(around, settings);
}

}  // namespace cogway::targets
