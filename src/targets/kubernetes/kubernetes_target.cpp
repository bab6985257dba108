#include "targets/kubernetes/kubernetes_target.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "storage/content.hpp"
#include "targets/cluster/image_cluster.hpp"
#include "targets/kubernetes/job_scheduler.hpp"
#include "targets/kubernetes/manifests.hpp"
#include "targets/kubernetes/requirements.hpp"
#include "targets/step_command.hpp"
#include "targets/tickets.hpp"

namespace cogway::targets::kubernetes {
namespace {

using launcher::Ending;
using plan::Job;

// For stores that no link can be signed for.
constexpr const char* kDefaultToolsImage = "docker.io/rclone/rclone:1.68.2";
// Long enough for a node to be added, and a large image to be pulled.
constexpr Millis kLongestErrand = 1'200'000;
constexpr int kErrandSecondsToLive = 600;
// A wide loop asks about the same objects for each iteration.
constexpr Millis kStateLifetime = 1000;

// The claim that stands for each bucket, and for the root.
std::map<std::string, std::string> claims_of(const Settings& settings) {
  auto claims = settings.options.value("mounts", std::map<std::string, std::string>());
  if (const std::string claim = plan::bucket_of(settings.far_root); !settings.far_root.empty())
    claims[claim] = claim.substr(claim.rfind('/') + 1);
  return claims;
}

std::map<std::string, std::string> mounted_paths(const Settings& settings) {
  std::map<std::string, std::string> paths;
  for (const auto& [uri, claim] : claims_of(settings))
    paths[uri] = plan::path_of(uri) != uri ? plan::path_of(uri) : std::format("{}/{}", kClaimsFolder, claim);
  return paths;
}

std::string digest_in(const std::string& image_id) {
  return image_id.substr(image_id.rfind('@') + 1);
}

class KubernetesTarget final : public ImageCluster {
 public:
  KubernetesTarget(const Surroundings& around, const Settings& settings)
      : ImageCluster(around, settings, mounted_paths(settings)) {}

  Json address() override {
    Json options = api().login().address();
    if (settings_.options.contains("mounts")) options["mounts"] = settings_.options["mounts"];
    return options;
  }

  std::string find_offer(Findings& findings) override {
    std::string offer;
    is_usable_ = findings.attempt("", [&] {
      require_permissions(api());
      offer = std::format("{}, namespace {}: {}", api().login().server(), api().login().space(),
                          nodes().describe());
    });
    if (!is_usable_) return offer;
    for (const auto& entry : claims_of(settings_))
      findings.attempt("", [&] { state({"persistentvolumeclaims", entry.second}); });
    if (const std::string account = settings_.option("service_account"); !account.empty())
      findings.attempt("", [&] { state({"serviceaccounts", account}); });
    if (places_.has_bucket_root()) findings.attempt("", [&] { examine_bucket(findings); });
    return offer;
  }

  void place(Job& /*job*/) override {}

  Fit fit_of(const Job& job, const plan::Placement& placement) override {
    Job placed = job;
    placed.take(placement);
    try {
      return nodes().can_grow() || why_never(manifests_of(placed, "trial", false).jobs()).empty()
                 ? Fit::AtHand
                 : Fit::TooLarge;
    } catch (const Error&) {
      return Fit::NoEngine;
    }
  }

  std::string inspect(const Job& given, Findings& findings) override {
    examine(findings);
    std::string where = inspect_images_and_data(given, findings);
    if (!is_usable_) return where;
    const Job job = fitted(given, &findings);
    for (const Job& process : job.processes()) {
      for (const Reference& reference : references(process)) {
        if (!promised_claims_.contains(reference.name)) findings.attempt(job.path, [&] { state(reference); });
      }
      if (!process.image.empty()) findings.attempt(job.path, [&] { inspect_image(process, findings); });
    }
    for (const auto& [name, value] : job.inputs) {
      if (value && value->is_string() && contains(lowercase(name), "image"))
        handed_images_.insert(text_of(*value));
    }
    if (job.is_complete) findings.attempt(job.path, [&] { inspect_pods(job, findings); });
    return where;
  }

  void prepare(Findings& findings) override {
    ImageCluster::prepare(findings);
    if (!findings.has_errors()) probe(std::exchange(unknown_images_, {}), findings);
  }

  std::optional<Identity> identify(const Job& job, bool may_build) override {
    return identify_all(job, [&](const Job& process) { return identify_process(process, may_build); });
  }

  void submit(const Job& given, const Attempt& attempt) override {
    const Job job = fitted(given, nullptr);
    Json ticket = begin_ticket(job);
    Manifests manifests = manifests_of(job, attempt.token, true);
    std::vector<launcher::Order> orders;
    for (ImageOrder& written : write_orders(job, attempt, kWorkFolder, claims_of(settings_))) {
      add_claims(written.mounts);
      manifests.mounts.push_back(std::move(written.mounts));
      if (written.needs_rclone || places_.has_bucket_root()) bring_rclone(written.order, manifests);
      orders.push_back(std::move(written.order));
    }
    launcher::Order& leader = orders.front();
    // The first to start finds out, before its work, whether pods can reach the root.
    leader.tries_mirrors = !std::exchange(has_tried_root_, true);
    const std::string& root = places_.run_root();
    if (places_.has_bucket_root()) {
      leader.archive = places_.remote_there(root + "/.transit/" + attempt.token);
      ticket["archive"] = places_.remote_here(root + "/.transit/" + attempt.token);
    } else if (const auto folder = places_.mounted_path(root)) {
      leader.exit_path =
          std::format("{}/.exits/{}", *folder, fs::path(attempt.output_folder).filename().string());
    }
    if (job.provisioning == plan::Provisioning::FlexStart) ticket["is_flex"] = true;
    if (const std::string image = image_of(job.processes().front()); probed_.contains(image))
      ticket["probed"] = image;
    Json launch = launch_of(manifests, std::move(orders), ticket);
    send(job, attempt, std::move(launch), std::move(ticket));
  }

  std::optional<std::string> signature_of(const std::string& uri) override {
    const auto path = places_.mounted_path(uri);
    if (!path) return "";
    // One pod reads those of a whole run.
    const size_t run_end = path->find('/', path->size() - uri.size() + settings_.far_root.size() + 1);
    const std::string run_folder = path->substr(0, run_end);
    if (!surveys_.contains(run_folder) && is_prepared_ && last_job_) {
      around_.say(std::format("looking at the cached outputs under {}", places_.stored_form(run_folder)));
      surveys_[run_folder] = run_errands({errand_for(*last_job_, run_folder)}).begin()->second;
    }
    // `check` starts no pod, and takes them to be there.
    if (!surveys_.contains(run_folder)) return std::nullopt;
    const launcher::Exit& survey = surveys_[run_folder];
    if (survey.ending != Ending::Succeeded)
      bad_environment("cannot look at the cached outputs under {}: {}", settings_.far_root, survey.detail);
    return survey.outputs.value(*path, std::string(storage::kAbsent));
  }

  void promise_volume(const std::string& name) override { promised_claims_.insert(name); }

  void create_volume(const std::string& name, const Json& claim) override {
    Json manifest = claim;
    manifest.merge_patch(
        {{"metadata",
          {{"name", name},
           {"generateName", nullptr},
           {"labels", {{"app.kubernetes.io/managed-by", "cogway"}, {kRunLabel, around_.facts.id}}}}}});
    api().create("persistentvolumeclaims", manifest);
  }

  bool delete_volume(const std::string& name) override {
    return api().remove(api().path("persistentvolumeclaims", name));
  }

 private:
  Api& api() { return api_ ? *api_ : api_.emplace(settings_.options, true); }
  const Nodes& nodes() { return nodes_ ? *nodes_ : nodes_.emplace(api(), settings_.options); }

  std::function<std::unique_ptr<Scheduler>()> scheduler_maker() override {
    Json options = settings_.options;
    options.update(address());
    return
        [options, &home = around_.home, id = around_.facts.id] { return make_scheduler(options, home, id); };
  }

  // A step's key must name the image that it really ran in.
  void on_exit(Ended& ended) override {
    ImageCluster::on_exit(ended);
    const Json ticket = read_ticket(around_, ended.token);
    if (ticket.contains("probed") && !text_at(ticket, "image").empty())
      probed_[ticket["probed"]] = digest_in(ticket["image"]);
  }

  void examine_bucket(Findings& findings) const {
    const std::string remote = places_.remote_there(places_.run_root());
    if (given_variables(settings_).contains("AWS_SESSION_TOKEN"))
      findings.warn(Blame::Environment, "",
                    "pods keep the temporary AWS keys that they start with, so a step that outlasts those "
                    "cannot upload its results. Give the target a service_account, or lasting keys");
    if (remote.starts_with(":s3") && !given_variables(settings_).contains("AWS_ACCESS_KEY_ID") &&
        settings_.option("service_account").empty())
      findings.warn(
          Blame::Environment, "",
          std::format("pods get no credentials for {}, unless their nodes have some. List AWS_ACCESS_KEY_ID "
                      "and AWS_SECRET_ACCESS_KEY under the target's secrets, or give it a service_account",
                      settings_.root));
  }

  Job fitted(Job job, Findings* findings) {
    if (settings_.fit && nodes().are_known() && !nodes().can_grow()) {
      shrink_processes(job, nodes().largest(), findings);
    }
    return job;
  }

  Manifests manifests_of(const Job& job, const std::string& token, bool is_pinned) {
    return {settings_, nodes(), job, token, [this, is_pinned](const Job& process) {
              return is_pinned ? pinned_image_of(process) : image_of(process);
            }};
  }

  std::string why_never(const std::vector<Json>& jobs) {
    for (const Json& job : jobs) {
      std::string why =
          nodes().why_never(at(job, "spec.template.spec"), job["spec"].value("parallelism", size_t{1}));
      if (!why.empty()) return why;
    }
    return "";
  }

  void inspect_pods(const Job& job, Findings& findings) {
    Manifests manifests = manifests_of(job, "trial", false);
    manifests.findings = &findings;
    const std::vector<Json> jobs = manifests.jobs();
    for (const Json& manifest : jobs) {
      if (tried_pods_.insert(hash_of(dump(manifest["spec"]))).second)
        api().call("POST", api().path("jobs") + "?dryRun=All&fieldValidation=Strict", manifest);
    }
    const std::string why = why_never(jobs);
    if (why.empty()) return;
    if (!nodes().can_grow() && job.provisioning != plan::Provisioning::FlexStart)
      bad_environment(
          "it can never start on {}: {}. Ask for less, pass --fit, or give the target `autoscaling: true` if "
          "it adds nodes",
          settings_.name, why);
    findings.note(Blame::Environment, job.path,
                  std::format("it will wait for {} to add a node, since {}", settings_.name, why));
  }

  void inspect_image(const Job& process, Findings& findings) {
    const std::string image = image_of(process);
    if (handed_images_.contains(process.image)) return;  // An earlier step may build it.
    const Registries::Answer& answer = registries_.look_up(image);
    if (!needs_probe(process)) return;
    unknown_images_.try_emplace(image, process);
    findings.add({answer.is_missing ? Severity::Warning : Severity::Note, Blame::Environment, process.path,
                  std::format("a pod will try the image {} before the run starts{}", image,
                              answer.problem.empty() ? "" : ", since " + answer.problem)});
  }

  bool needs_probe(const Job& process) { return !contains(pinned_image_of(process), "@"); }

  std::vector<Reference> references(const Job& process) const {
    Json pod = process.pod;
    const auto is_given = [&](const Json& variable) {
      return settings_.secrets.contains(text_at(variable, "name")) ||
             settings_.variables.contains(text_at(variable, "name"));
    };
    if (pod.contains("env")) std::erase_if(pod["env"].get_ref<Json::array_t&>(), is_given);
    std::vector<Reference> all = references_of(pod);
    const Json& patch = at(settings_.options, "pod.spec");
    std::ranges::move(references_of(patch), std::back_inserter(all));
    for (const Json& container : member(patch, "containers"))
      std::ranges::move(references_of(container), std::back_inserter(all));
    for (const auto& attachment : process.program().attachments) {
      if (attachment.kind == plan::Attachment::Kind::Claim)
        all.push_back({"persistentvolumeclaims", attachment.source});
    }
    return all;
  }

  std::optional<std::string> state(const Reference& reference) {
    auto& [read_at, value] =
        states_[std::format("{}/{}/{}", reference.collection, reference.name, reference.key)];
    if (now() - read_at > kStateLifetime) {
      value = state_of(api(), reference);
      read_at = now();
    }
    return value;
  }

  std::optional<Identity> identify_process(const Job& process, bool may_build) {
    is_prepared_ = is_prepared_ || may_build;
    if (!settings_.far_root.empty()) last_job_ = process;
    Identity identity = identify_settings(process);
    const std::string image = image_of(process);
    if (needs_probe(process) && !probed_.contains(image)) {
      if (!may_build) return std::nullopt;
      Findings findings;
      probe({{image, process}}, findings);
      if (findings.has_errors()) bad_environment("{}", findings.errors_text());
    }
    identity.can_change = needs_probe(process);
    identity.parts["image"] =
        "#" + (identity.can_change ? probed_[image] : registries_.look_up(image).digest);
    if (identity.parts["image"] == "#") identity.unseen = "the image " + image;
    for (const auto* part : {"pod.spec.containers", "pod.spec.initContainers", "pod.spec.volumes",
                             "pod.spec.securityContext", "mounts"}) {
      if (const Json& given = at(settings_.options, part); !given.empty())
        identity.parts[std::format("target's {}", part)] = "#" + hash_of(dump(given));
    }
    for (const Reference& reference : references(process)) {
      identity.parts["namespace"] = api().login().server() + " " + api().login().space();
      if (reference.collection == "secrets") continue;
      if (!is_prepared_ && promised_claims_.contains(reference.name)) return std::nullopt;
      const auto seen = state(reference);
      if (!seen) identity.unseen = std::format("the cluster's {}/{}", reference.collection, reference.name);
      identity.parts[std::format("{}/{} {}", reference.collection, reference.name, reference.key)] =
          "#" + seen.value_or("");
    }
    return identity;
  }

  // Has the cluster say what these images are, or why it cannot pull them.
  void probe(const std::map<std::string, Job>& images, Findings& findings) {
    if (images.empty()) return;
    std::vector<Errand> errands;
    std::map<std::string, std::string> tokens;
    for (const auto& [image, process] : images) {
      around_.say(std::format("trying the image {} on {}", image, settings_.name));
      tokens[image] = errands.emplace_back(errand_for(process, std::string(kWorkFolder) + "/nothing")).token;
    }
    const auto exits = run_errands(std::move(errands));
    for (const auto& [image, token] : tokens) {
      const launcher::Exit& exit = exits.at(token);
      const std::string digest = digest_in(text_at(read_ticket(around_, token), "image"));
      // One that found no node says nothing of the image, which then only counts as unknown.
      if (digest.empty() && contains(exit.detail, "Image")) {
        findings.error(Error(Blame::Environment,
                             std::format("{0} cannot pull the image {1} ({2}). Push it to a registry that "
                                         "the cluster can reach, or swap it with --image {1}=OTHER",
                                         settings_.name, image, exit.detail)),
                       images.at(image).path);
      } else {
        probed_[image] = digest;
      }
    }
  }

  // A small pod in the job's image, which lists a folder.
  Errand errand_for(const Job& like, const std::string& folder) {
    Job job = like.processes().front();
    job.resources = {};
    job.provisioning = plan::Provisioning::Standard;
    job.pod = Json::object();
    for (const auto* field :
         {"imagePullSecrets", "imagePullPolicy", "securityContext", "tolerations", "spec"}) {
      if (like.processes().front().pod.contains(field)) job.pod[field] = like.processes().front().pod[field];
    }
    Errand errand{.token = random_hex(16)};
    errand.ticket = {{"target", settings_.name},
                     {"is_probe", true},
                     {"longest_wait", kLongestErrand},
                     {"waits_until", now() + kLongestErrand}};
    Manifests manifests = manifests_of(job, errand.token, true);
    manifests.has_own_launcher = true;
    if (!is_inside(folder, kWorkFolder)) add_claims(manifests.mounts.emplace_back());
    errand.launch = launch_of(
        manifests, {{.work_folder = kWorkFolder, .is_in_image = true, .survey = folder}}, errand.ticket);
    // No run may be there to remove it, should this process be killed.
    errand.launch["jobs"][0]["spec"].update({{"ttlSecondsAfterFinished", kErrandSecondsToLive},
                                             {"activeDeadlineSeconds", kLongestErrand / 1000}});
    return errand;
  }

  Json launch_of(const Manifests& manifests, std::vector<launcher::Order> orders, Json& ticket) const {
    orders.front().prints_stream = true;
    address_leader(orders, manifests.job, manifests.token);
    const std::vector<Json> jobs = manifests.jobs();
    Json service = manifests.service();
    ticket["jobs"] = jobs.size();
    ticket["pods"] = service.is_null() ? 1 : orders.size();
    return {{"secret", manifests.secret(seal(orders, key_), key_)},
            {"service", std::move(service)},
            {"jobs", jobs}};
  }

  void add_claims(std::set<WantedMount>& mounts) const {
    for (const auto& [uri, claim] : claims_of(settings_)) {
      const std::string path = places_.mounted_path(uri).value();
      mounts.insert({.target = path, .claim = claim});
      if (is_inside(path, kClaimsFolder))
        mounts.insert({.target = replace_all(path, kClaimsFolder, kInputsFolder),
                       .claim = claim,
                       .is_read_only = true});
    }
  }

  void bring_rclone(launcher::Order& order, Manifests& manifests) {
    const bool can_link =
        places_.has_bucket_root() && places_.remote_there(places_.run_root()).starts_with(":s3");
    if (const std::string image = settings_.option("tools_image"); !image.empty() || !can_link) {
      manifests.tools_image = mapped_image(image.empty() ? kDefaultToolsImage : image, settings_);
      return;
    }
    order.tools = places_.tool_pack();
    order.tools.fetch = settings_.options.value("fetch", Strings());
  }

  std::optional<Api> api_;
  std::optional<Nodes> nodes_;
  bool is_usable_ = false;
  bool has_tried_root_ = false;
  bool is_prepared_ = false;  // Pods may be started.
  std::set<std::string> promised_claims_;
  std::set<std::string> handed_images_;  // Names that steps get as parameters.
  std::set<std::string> tried_pods_;
  std::map<std::string, Job> unknown_images_;  // With the first process that has each.
  std::map<std::string, std::string> probed_;  // Digests.
  std::map<std::string, std::pair<Millis, std::optional<std::string>>> states_;
  std::map<std::string, launcher::Exit> surveys_;
  std::optional<Job> last_job_;  // Its image serves for a survey.
};

}  // namespace

std::unique_ptr<Elsewhere> make_target(const Surroundings& around, const Settings& settings) {
  return std::make_unique<KubernetesTarget>(around, settings);
}

}  // namespace cogway::targets::kubernetes
