#include "targets/vertex/vertex_target.hpp"

#include <algorithm>

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "plan/artifact.hpp"
#include "targets/cluster/image_cluster.hpp"
#include "targets/step_command.hpp"
#include "targets/vertex/custom_jobs.hpp"
#include "targets/vertex/machines.hpp"

namespace cogway::targets::vertex {
namespace {

using plan::Job;

constexpr size_t kMostPools = 4;
constexpr size_t kLongestName = 100;
constexpr Millis kHour = 3'600'000;
// Vertex AI's default of seven days would end a longer step, and is the most that flex-start allows.
constexpr Millis kLongestJob = kHour * 24 * 30;
constexpr Millis kLongestFlexJob = kHour * 24 * 7;
// A file under /gcs cannot be made executable. Vertex AI would expand a `$(`, so this has none.
constexpr const char* kBoot = R"(mkdir -p "${1%/*}" && cp "$0" "$1" && chmod +x "$1" && exec "$@")";

std::string seconds(Millis duration) {
  return std::format("{}s", (duration + 999) / 1000);
}

// The pipeline's compiler may have quoted them.
Json with_true_booleans(Json fields) {
  for (Json& value : fields) {
    if (value.is_string() && lowercase(text_of(value)) == "true") value = true;
  }
  return fields;
}

class VertexTarget final : public ImageCluster {
 public:
  VertexTarget(const Surroundings& around, const Settings& settings)
      : ImageCluster(around, settings, {{"gs://", "/gcs/"}}, [this] { return api().token(); }) {}

  Json address() override {
    const auto option_or = [&](const char* name, const char* variable,
                               const std::function<std::string()>& fallback) {
      const std::string value = settings_.options.value(name, caller_variable(variable));
      return value.empty() ? fallback() : value;
    };
    const std::string project =
        option_or("project", "GOOGLE_CLOUD_PROJECT", [] { return Credentials().project(); });
    if (project.empty())
      bad_environment("{} needs a Google project. Give the target a `project`, or set $GOOGLE_CLOUD_PROJECT",
                      settings_.name);
    const std::string location = option_or("location", "GOOGLE_CLOUD_LOCATION", [] { return "us-central1"; });
    if (location.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos)
      bad_input("'{}' is not a location. Give one such as us-central1", excerpt(location));
    return {{"project", project},
            {"location", location},
            {"endpoint", settings_.options.value(
                             "endpoint", std::format("https://{}-aiplatform.googleapis.com", location))}};
  }

  std::string find_offer(Findings& findings) override {
    std::string offer;
    findings.attempt("", [&] {
      if (!places_.run_root().starts_with("gs://"))
        bad_environment(
            "{} needs a Cloud Storage bucket as its root, which its jobs see under /gcs. Pass --root "
            "gs://BUCKET/FOLDER",
            settings_.name);
    });
    findings.attempt("", [&] {
      api().jobs_of(around_.facts.id);
      offer = std::format("CustomJobs of {} in {}", text_at(address(), "project"),
                          text_at(address(), "location"));
    });
    return offer;
  }

  void place(Job& /*job*/) override {}

  Fit fit_of(const Job& /*job*/, const plan::Placement& placement) override {
    Findings findings;
    return findings.attempt("", [&] { machine_of(placement.resources, {}); }) ? Fit::AtHand : Fit::TooLarge;
  }

  std::string inspect(const Job& job, Findings& findings) override {
    examine(findings);
    std::string where = inspect_images_and_data(job, findings);
    for (const Job& process : job.processes()) {
      findings.attempt(job.path, [&] { inspect_pod(process, findings); });
      findings.attempt(job.path, [&] {
        if (process.image.empty() || !registries_.look_up(image_of(process)).is_missing) return;
        const std::string message = std::format("the image {} does not exist", image_of(process));
        if (job.task->needs.empty()) bad_environment("{}. Push it, or swap it with --image", message);
        findings.warn(Blame::Environment, job.path, message + ", unless an earlier step pushes it");
      });
    }
    findings.attempt(job.path, [&] {
      const Job& first = job.processes().front();
      if (job.is_complete)
        where += " on " + text_at(machine_of(first.resources, first.program().worker_pool), "machineType");
    });
    return where;
  }

  std::optional<Identity> identify(const Job& job, bool /*may_build*/) override {
    return identify_all(job, [&](const Job& process) {
      Identity identity = identify_settings(process);
      const std::string& digest = registries_.look_up(image_of(process)).digest;
      identity.parts["image"] = "#" + digest;
      if (digest.empty()) identity.unseen = "the image " + image_of(process);
      return identity;
    });
  }

  void submit(const Job& job, const Attempt& attempt) override {
    Json ticket = begin_ticket(job);
    const std::string work_folder = "/tmp/cogway-" + attempt.token;
    const std::string mailbox = places_.run_root() + "/" + mailbox_of(attempt.token);
    std::vector<launcher::Order> orders;
    for (ImageOrder& written : write_orders(job, attempt, work_folder, std::nullopt))
      orders.push_back(std::move(written.order));
    launcher::Order& leader = orders.front();
    leader.claim_path = plan::path_of(mailbox + ".claim");
    for (launcher::Order& order : orders) order.exit_path = plan::path_of(mailbox + ".exit");
    leader.stream_folder =
        plan::path_of(std::format("{}/{}/{}", places_.run_root(), kStreamsFolder, attempt.token));

    Json request = member(job.custom_job, "job");
    request["displayName"] =
        excerpt(std::format("{} {}", around_.facts.resource_name, job.path), kLongestName);
    request["labels"][kRunLabel] = around_.facts.id;
    request["labels"][kAttemptLabel] = attempt.token;
    Json& spec = request["jobSpec"] = with_true_booleans(member(job.custom_job, "jobSpec"));
    for (const auto& [option, field] :
         {std::pair{"service_account", "serviceAccount"}, {"network", "network"}}) {
      if (settings_.options.contains(option)) spec.emplace(field, settings_.option(option));
    }
    spec["scheduling"] = scheduling_of(job, leader.request.time_limit);
    spec["workerPoolSpecs"] = pools_of(job, work_folder, plan::path_of(mailbox + ".orders"));
    places_.put(mailbox + ".orders", seal(orders, key_));
    send(job, attempt, std::move(request), std::move(ticket));
  }

  void promise_volume(const std::string& name) override { refuse_claim(name); }
  void create_volume(const std::string& name, const Json& /*claim*/) override { refuse_claim(name); }
  bool delete_volume(const std::string& /*name*/) override { return false; }

 private:
  Api& api() { return api_ ? *api_ : api_.emplace(address()); }

  std::function<std::unique_ptr<Scheduler>()> scheduler_maker() override {
    return [where = address(), &home = around_.home, id = around_.facts.id,
            root = places_.remote_here(places_.run_root())] { return make_scheduler(where, home, id, root); };
  }

  static void refuse_claim(const std::string& name) {
    bad_environment("Vertex AI has no claims, such as '{}'. Use a bucket or an NFS share", excerpt(name));
  }

  static void inspect_pod(const Job& process, Findings& findings) {
    if (process.member.shares_machine)
      bad_environment(
          "Vertex AI runs one container on each machine. Remove its sidecars and init containers");
    for (const auto& attachment : process.program().attachments) {
      if (attachment.kind == plan::Attachment::Kind::Claim) refuse_claim(attachment.source);
      if (attachment.source.starts_with("s3://") && !attachment.is_any_store)
        findings.note(Blame::Environment, process.path,
                      std::format("its image needs rclone on its PATH to reach {}", attachment.source));
    }
    for (const auto& [setting, value] : process.pod.items()) {
      if (setting == "initContainers" || setting == "resourceClaims" || setting == "extendedResources")
        bad_environment("the Kubernetes setting {} cannot be honoured on Vertex AI. Remove it", setting);
      if (!says_any(setting, {"env", "volume", "activeDeadlineSeconds"}))
        findings.note(Blame::Input, process.path,
                      std::format("the Kubernetes setting {} has no meaning on Vertex AI", setting));
    }
    shares_of(process);
  }

  static Json shares_of(const Job& process) {
    Json shares;
    for (const Json& mount : member(process.pod, "volumeMounts")) {
      for (const Json& volume : member(process.pod, "volumes")) {
        if (member(volume, "name") != member(mount, "name") || volume.contains("emptyDir")) continue;
        const std::string path = text_at(mount, "mountPath");
        if (!volume.contains("nfs") || !path.starts_with("/mnt/nfs/"))
          bad_environment(
              "Vertex AI cannot mount the volume at {}. It only has buckets under /gcs, and NFS shares under "
              "/mnt/nfs",
              excerpt(path));
        shares.push_back({{"server", at(volume, "nfs.server")},
                          {"path", at(volume, "nfs.path")},
                          {"mountPoint", path.substr(std::string_view("/mnt/nfs/").size())}});
      }
    }
    return shares;
  }

  // A CustomJob's own choice stands.
  Json machine_of(const plan::Resources& request, const Json& pool) const {
    if (!text_at(pool, "machineSpec.machineType").empty()) return pool["machineSpec"];
    const std::string type = settings_.option("machine_type");
    Json machine = type.empty() || request.gpus.count > 0
                       ? machine_for(type.empty() ? request : plan::Resources{.gpus = request.gpus})
                       : Json();
    if (!type.empty()) machine["machineType"] = type;
    return machine;
  }

  static Json scheduling_of(const Job& job, Millis time_limit) {
    const bool is_flex = job.provisioning == plan::Provisioning::FlexStart;
    const Millis longest = is_flex ? kLongestFlexJob : kLongestJob;
    // The launcher keeps the step's own limit, and Cogway does the retrying.
    Json scheduling{
        {"timeout",
         seconds(time_limit > 0 ? std::min(time_limit + kHour, is_flex ? longest : INT64_MAX) : longest)},
        {"disableRetries", true}};
    if (job.provisioning != plan::Provisioning::Standard)
      scheduling["strategy"] = is_flex ? "FLEX_START" : "SPOT";
    if (is_flex) scheduling["maxWaitDuration"] = seconds(job.longest_wait);
    return scheduling;
  }

  Json pools_of(const Job& job, const std::string& work_folder, const std::string& orders) {
    std::vector<std::pair<Json, Strings>> groups;  // A pool, and the ranks in it.
    for (const Job& process : job.processes()) {
      Json pool = process.program().worker_pool;
      pool["machineSpec"] = machine_of(process.resources, pool);
      if (Json shares = shares_of(process); !shares.is_null()) pool["nfsMounts"] = std::move(shares);
      pool["containerSpec"] = {{"imageUri", pinned_image_of(process)},
                               {"env", {{{"name", launcher::kKeyVariable}, {"value", key_}}}}};
      if (groups.size() < 2 || groups.back().first != pool) groups.emplace_back(std::move(pool), Strings());
      groups.back().second.push_back(std::to_string(process.rank));
    }
    if (groups.size() > kMostPools) bad_input("Vertex AI takes up to {} kinds of worker", kMostPools);
    Json pools;
    for (auto& [pool, ranks] : groups) {
      pool["replicaCount"] = ranks.size();
      Json& command = pool["containerSpec"]["command"] = {
          "sh", "-c", kBoot, launcher_path(), work_folder + "/launcher", orders, join(ranks, ",")};
      if (job.members.size() > 1) command.push_back("CLUSTER_SPEC");
      pools.push_back(std::move(pool));
    }
    return pools;
  }

  const std::string& launcher_path() {
    if (!launcher_path_.empty()) return launcher_path_;
    const std::string uri = std::format("{}/.transit/launcher-{}", places_.run_root(), random_hex(8));
    places_.put(uri, embedded::remote_launcher());
    return launcher_path_ = plan::path_of(uri);
  }

  std::optional<Api> api_;
  std::string launcher_path_;
};

}  // namespace

std::unique_ptr<Elsewhere> make_target(const Surroundings& around, const Settings& settings) {
  return std::make_unique<VertexTarget>(around, settings);
}

}  // namespace cogway::targets::vertex
