#include "targets/local/local_target.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/hash.hpp"
#include "launcher/guard.hpp"
#include "launcher/record.hpp"
#include "observation/fingerprints.hpp"
#include "plan/artifact.hpp"
#include "python/interpreters.hpp"
#include "python/users_environment.hpp"
#include "targets/local/host.hpp"
#include "targets/local/host_code.hpp"
#include "targets/local/machine.hpp"
#include "targets/local/observation_scope.hpp"
#include "targets/local/placement.hpp"
#include "targets/local/request_writer.hpp"
#include "targets/named_locations.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::local {
namespace {

using plan::Job;

std::string pull_policy_of(const Job& job) {
  return job.pod.is_object() ? job.pod.value("imagePullPolicy", "") : "";
}

// Tells a claim from an earlier one of the same name.
std::string birth_of(const std::string& folder) {
  struct statx status{};
  if (statx(AT_FDCWD, folder.c_str(), 0, STATX_BTIME | STATX_INO, &status) != 0) return "absent";
  return "#" +
         hash_of(std::format("{} {} {}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
}

class LocalTarget final : public Machine {
 public:
  LocalTarget(const Surroundings& around, const Settings& settings)
      : home_(around.home),
        settings_(settings),
        run_id_(around.facts.id),
        host_code_(home_, settings, around.digest_of),
        attachments_(home_, settings, run_id_, around.say),
        environments_(home_, settings.pins, around.say, &settings),
        containers_(home_, settings, around.say),
        launchers_(home_.scratch(run_id_)) {}

  const engine::Capacity& capacity() override {
    return capacity_ ? *capacity_ : capacity_.emplace(measure_machine(settings_));
  }

  void place(Job& job) override { note_unmet_wishes(job); }

  Fit fit_of(const Job& job, const plan::Placement& placement) override {
    const Fit fit = readiness_of(job, placement.image, settings_, containers_);
    const bool is_too_large =
        settings_.kind == Kind::Local && !engine::shortfall(capacity(), job.demand_of(placement)).empty();
    return is_too_large ? std::max(fit, Fit::TooLarge) : fit;
  }

  std::string inspect(const Job& job, Findings& findings) override {
    // An agent's caller has seen to the attachments.
    if (!settings_.is_agent) attachments_.inspect(job, findings);
    Strings places;
    for (const Job& process : job.processes()) {
      if (process.member.program && !settings_.is_agent) attachments_.inspect(process, findings);
      std::string where = inspect_process(process, findings);
      if (std::ranges::count(places, where) == 0) places.push_back(std::move(where));
    }
    for (const auto& [name, value] : job.inputs) {
      if (value && value->is_string() && contains(lowercase(name), "image"))
        handed_images_.insert(text_of(*value));
    }
    return (job.members.size() > 1 ? std::format("{} processes: ", job.members.size()) : "") +
           join(places, "; ");
  }

  void prepare(Findings& findings) override {
    for (const auto& entry : wanted_images_) {
      findings.attempt(entry.second.first, [&] { containers_.provide(entry.first, entry.second.second); });
    }
    for (const auto& entry : wanted_environments_)
      findings.attempt(entry.second, [&] { environments_.provide(entry.first); });
    if (!findings.has_errors()) attachments_.prepare(findings);
  }

  std::optional<Identity> identify(const Job& job, bool may_build) override {
    return identify_all(job, [&](const Job& process) { return identify_process(process, may_build); });
  }

  void submit(const Job& job, const Attempt& attempt) override {
    launchers_.submit(write(job, attempt, launchers_.next_scratch(), std::nullopt, ""));
  }

  launcher::Request write(const Job& job, const Attempt& attempt, const Scratch& scratch,
                          std::optional<size_t> node, const std::string& launcher_path) override {
    return write_request({.home = home_,
                          .settings = settings_,
                          .job = job,
                          .attempt = attempt,
                          .scratch = scratch,
                          .containers = containers_,
                          .attachments = attachments_,
                          .footing_of = [this](const Job& process) { return footing_of(process); },
                          .can_guard = [this] { return can_guard(); },
                          .node = node,
                          .launcher_path = launcher_path});
  }

  void wake_at(int fd) override { launchers_.wake_at(fd); }
  int descriptor() override { return launchers_.descriptor(); }
  void adopt(const std::string& token) override { launchers_.adopt(token, home_.record(run_id_, token)); }
  void cancel(const std::string& token, bool at_once) override { launchers_.cancel(token, at_once); }
  std::vector<Ended> wait(std::optional<Millis> timeout) override { return launchers_.wait(timeout); }

  bool is_over(const std::string& run_id, const std::string& token) override {
    return !exists(home_.attempts(run_id)) || launcher::settle(home_.record(run_id, token)).has_value();
  }

  bool has_checkpoint(const Job& job) override { return !list_folder(checkpoint_of(job)).empty(); }

  void promise_volume(const std::string& name) override { promised_claims_.insert(name); }
  void create_volume(const std::string& name, const Json& /*claim*/) override {
    make_folders(claim_folder(name, settings_, home_));
  }

  bool delete_volume(const std::string& name) override {
    const std::string folder = claim_folder(name, settings_, home_);
    const bool was_there = exists(folder);
    // A folder that the user named is the user's to delete.
    if (!settings_.claims.contains(name) && !remove_tree(folder)) system_failure("remove", folder);
    return was_there;
  }

 private:
  const Runtime& runtime_of(const Job& job) {
    if (job.member.program) member_programs_.insert(job.member.program);
    const std::pair key{&job.program(), job.image};
    const auto known = runtimes_.find(key);
    return known != runtimes_.end() ? known->second
                                    : runtimes_[key] = choose_runtime(job.program(), job.image, settings_);
  }

  std::string inspect_process(const Job& job, Findings& findings) {
    const Provisions provisions = provide_for(job, settings_, findings);
    for (const auto& volume : provisions.volumes) {
      if (volume.kind != Volume::Kind::Claim || promised_claims_.contains(volume.claim)) continue;
      findings.attempt(job.path, [&] { require_claim(volume.claim); });
    }
    for (const auto& attachment : job.program().attachments) {
      if (attachment.kind == plan::Attachment::Kind::Claim && !attachment.may_create)
        findings.attempt(job.path, [&] { require_claim(attachment.source); });
    }
    if (job.image.empty()) return "an image that an earlier step names";
    const Runtime& runtime = runtime_of(job);
    report_unused_settings(job, runtime.is_container, findings);
    if (runtime.is_container) return inspect_container(job, runtime, findings);
    findings.attempt(job.path, [&] {
      if (job.program().wants_own_machine) require_bubblewrap("a read-only view of the system");
      if (!job.program().fixed_inputs.empty() || !job.program().fixed_outputs.empty())
        require_bubblewrap("its inputs and outputs at fixed paths");
      if (!provisions.volumes.empty()) require_bubblewrap(provisions.volumes.front().target);
      if (!settings_.buckets.empty() || plan::is_remote(settings_.root) || runtime.needs_bucket_uris)
        require_bubblewrap("buckets as folders, such as /gcs");
    });
    return inspect_host(job, runtime, findings);
  }

  std::optional<Identity> identify_process(const Job& job, bool may_build) {
    const Runtime& runtime = runtime_of(job);
    Provisions provisions = require_provisions(job, settings_);
    Identity identity{.parts = std::move(provisions.identity)};
    for (const auto& volume : provisions.volumes) {
      if (volume.kind == Volume::Kind::Claim)
        identity.parts["claim " + volume.claim] = birth_of(claim_folder(volume.claim, settings_, home_));
    }
    if (settings_.kind != Kind::Local && job.task->use_cache) identify_named_paths(job, provisions, identity);
    if (runtime.is_container) {
      require_engine(runtime);
      const Image* image = may_build ? &containers_.provide(runtime.image, pull_policy_of(job))
                                     : containers_.find(runtime.image);
      if (image == nullptr) return std::nullopt;
      identity.parts["image"] = "#" + image->id;
      if (runtime.wrapping.installs && !settings_.pins.empty()) identity.parts["pins"] = dump(settings_.pins);
      if (!settings_.container_arguments.empty())
        identity.parts["container arguments"] = "#" + hash_of(dump(settings_.container_arguments));
      return identity;
    }
    identity.parts["image name"] = runtime.image;
    if (runtime.requirements) {
      const auto* environment = environment_of(runtime, may_build);
      if (environment == nullptr) return std::nullopt;
      identity.parts["packages"] = "#" + environment->digest;
    }
    for (const auto& source : runtime.uses_users_python ? users_python().sources : Strings()) {
      if (is_observed(job, settings_)) {
        identity.parts["editable package " + source] = "installed";
      } else {
        host_code_.identify_folder("editable package " + source, source, identity);
      }
    }
    host_code_.identify(job, runtime, identity);
    return identity;
  }

  // Accesses on a cluster's nodes are not observed, so the content of what the step names is in its key.
  void identify_named_paths(const Job& job, const Provisions& provisions, Identity& identity) {
    std::set<std::string> paths = find_named_locations(job, settings_).paths;
    for (const auto& volume : provisions.volumes) {
      if (volume.kind == Volume::Kind::Claim) paths.insert(claim_folder(volume.claim, settings_, home_));
      if (volume.kind == Volume::Kind::Folder) paths.insert(volume.folder);
    }
    observation::Fingerprinter fingerprinter(home_.root());
    for (const auto& path : paths) {
      const auto tree = fingerprinter.scan_tree(path, observation::kMaxNamedTreeEntries);
      if (!tree) identity.unseen = "all the content of " + path;
      if (!tree || tree->is_empty) continue;
      const auto& [signature, digest] = tree->fingerprint;
      identity.parts["data under " + path] = "#" + (digest.empty() ? signature : digest);
    }
    identity.can_change = identity.can_change || !paths.empty();
  }

  const python::UsersEnvironment& users_python() {
    return users_python_ ? *users_python_ : users_python_.emplace(settings_.python);
  }

  const python::VirtualEnvironment* environment_of(const Runtime& runtime, bool may_build) {
    if (runtime.uses_users_python) return &users_python();
    if (!runtime.requirements) return nullptr;
    return may_build ? &environments_.provide(*runtime.requirements)
                     : environments_.find(*runtime.requirements);
  }

  Footing footing_of(const Job& job) {
    const Runtime& runtime = runtime_of(job);
    return {runtime, require_provisions(job, settings_), environment_of(runtime, true),
            runtime.is_container ? &containers_.provide(runtime.image, pull_policy_of(job)) : nullptr};
  }

  void require_claim(const std::string& name) const {
    const std::string folder = claim_folder(name, settings_, home_);
    if (is_folder(folder)) return;
    bad_environment(
        "the claim '{}' does not exist. Create the folder {}, or name one under kubernetes.claims in "
        "cogway.yaml",
        name, folder);
  }

  void require_engine(const Runtime& runtime) {
    if (!containers_.engine().empty()) return;
    if (settings_.kind == Kind::Slurm)
      bad_environment(
          "the image {0} needs Apptainer, Pyxis or podman, and the login node has none. Set "
          "containers.engine, map the image with "
          "--image {0}=host:FOLDER, or use --runtime host",
          runtime.image);
    bad_environment(
        "the image {0} needs podman or Docker, and neither works here. Install one, map the image with "
        "--image {0}=host:FOLDER, or use --runtime host",
        runtime.image);
  }

  std::string inspect_container(const Job& job, const Runtime& runtime, Findings& findings) {
    findings.attempt(job.path, [&] {
      require_engine(runtime);
      if (handed_images_.contains(runtime.image) && !wanted_images_.contains(runtime.image)) {
        containers_.expect_build(runtime.image);
        findings.note(Blame::Environment, job.path,
                      std::format("an earlier step is given the name {} and may build that image, so it is "
                                  "only looked for when this step is due",
                                  runtime.image));
        return;
      }
      if (const Image* image = containers_.find(runtime.image)) {
        user_of(job, *image);
      } else {
        findings.note(Blame::Environment, job.path,
                      std::format("the image {} is not on this machine, and will be pulled", runtime.image));
      }
      wanted_images_.try_emplace(runtime.image, job.path, pull_policy_of(job));
    });
    return "container of " + runtime.image;
  }

  std::string inspect_host(const Job& job, const Runtime& runtime, Findings& findings) {
    std::string where = runtime.folder.empty() ? "host" : "host, in " + runtime.folder;
    findings.attempt(job.path, [&] { host_code_.require_program(job, runtime); });
    if (!runtime.tmp_names.empty() && !job.program().wants_own_machine && !has_bubblewrap()) {
      findings.warn(Blame::Environment, job.path,
                    "without bubblewrap, steps on the host share /tmp. Install it, or use -j 1");
    }
    if (!runtime.requirements) {
      if (runtime.skips_preamble) {
        findings.note(
            Blame::Environment, job.path,
            std::format("{} has a Python of its own, so no packages are installed", runtime.folder));
      }
      return where;
    }
    const python::Requirements& requirements = *runtime.requirements;
    if (runtime.uses_users_python) {
      findings.attempt(job.path,
                       [&] { users_python().compare(requirements, settings_.pins, job.path, findings); });
      return std::format("{}, with the Python of {}", where, settings_.python);
    }
    wanted_environments_.try_emplace(requirements, job.path);
    const auto* built = environments_.find(requirements);
    int minor = built != nullptr ? built->minor : requirements.minor;
    if (const auto nearest =
            built == nullptr && minor != 0 ? python::nearest_interpreter(minor) : std::nullopt)
      minor = nearest->minor;
    if (requirements.minor != 0 && minor != requirements.minor) {
      findings.note(Blame::Environment, job.path,
                    std::format("Python 3.{} is not installed, so 3.{} stands in{}", requirements.minor,
                                minor, built == nullptr ? " unless uv can download it" : ""));
    }
    Strings packages;
    if (!requirements.listed.empty()) packages.emplace_back("the requirements file");
    if (packages.empty() || !requirements.installs.empty())
      packages.push_back(environments_.describe({.installs = requirements.installs}));
    return std::format("{}, Python 3{} with {}", where, minor == 0 ? "" : std::format(".{}", minor),
                       join(packages, " and "));
  }

  bool can_guard() {
    // A cluster's shared file system may take no overlay. Inputs are then read-only, which beats a copy.
    const std::string trial =
        settings_.kind == Kind::Local ? home_.scratch(run_id_) + "/trial" : "/tmp/cogway-trial-" + run_id_;
    if (!can_guard_) can_guard_ = launcher::can_guard(trial);
    return *can_guard_;
  }

  std::string checkpoint_of(const Job& job) const { return home_.checkpoints(run_id_) + "/" + job.step_id(); }

  const store::Home& home_;
  const Settings& settings_;
  std::string run_id_;
  HostCode host_code_;
  Attachments attachments_;
  python::Environments environments_;
  std::optional<python::UsersEnvironment> users_python_;
  Containers containers_;
  Launchers launchers_;

  std::optional<engine::Capacity> capacity_;
  std::optional<bool> can_guard_;
  std::map<std::pair<const plan::Program*, std::string>, Runtime> runtimes_;
  // A gang's programs are made for each job. Holding them keeps their addresses from being used again.
  std::set<std::shared_ptr<const plan::Program>> member_programs_;
  std::set<std::string> promised_claims_;
  std::set<std::string> handed_images_;  // Names that steps get as parameters.
  // What inspect() met, each with the first step that needs it.
  std::map<std::string, std::pair<std::string, std::string>> wanted_images_;
  std::map<python::Requirements, std::string> wanted_environments_;
};

}  // namespace

std::unique_ptr<Machine> make_target(const Surroundings& around, const Settings& settings) {
  return std::make_unique<LocalTarget>(around, settings);
}

}  // namespace cogway::targets::local
