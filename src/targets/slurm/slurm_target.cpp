#include "targets/slurm/slurm_target.hpp"

#include <algorithm>

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "plan/command.hpp"
#include "targets/cluster/http.hpp"
#include "targets/cluster/network_errors.hpp"
#include "targets/local/local_target.hpp"
#include "targets/slurm/batch_scheduler.hpp"

namespace cogway::targets::slurm {
namespace {

using plan::Job;

constexpr int64_t kMebibyte = int64_t{1} << 20;

int64_t rounded_up(int64_t amount, int64_t unit) {
  return (amount + unit - 1) / unit;
}

size_t count_nodes(const Job& job) {
  return job.members.empty() || job.members.back().member.shares_machine ? 1 : job.members.size();
}

// Slurm gives all of a job's nodes the same.
plan::Resources demand_of_node(const Job& job) {
  plan::Resources demand;
  for (const Job& process : job.processes()) {
    const plan::Resources& own = process.resources;
    if (count_nodes(job) == 1) demand += own;
    demand.millicpus = std::max(demand.millicpus, own.millicpus);
    demand.memory = std::max(demand.memory, own.memory);
    if (own.gpus.count > demand.gpus.count) demand.gpus = own.gpus;
  }
  return demand;
}

Strings late_gpus(int count) {
  Strings words;
  while (std::ssize(words) < count) words.push_back(launcher::late_word(std::format("gpu-{}", words.size())));
  return words;
}

// What sinfo says of the nodes.
struct Survey {
  size_t nodes = 0;
  engine::Capacity largest;
  std::set<std::string> gpu_types;
};

Survey survey_nodes(const std::string& partition) {
  Strings command{"sinfo", "--noheader", "--exact", "--format=%D|%c|%m|%G"};
  if (!partition.empty()) command.push_back("--partition=" + partition);
  const Finished listed = run_slurm(command);
  if (listed.status != 0 && is_transient_failure(listed.errors))
    throw Outage("Slurm does not answer: " + complaint_of(listed));
  if (listed.status != 0) bad_environment("Slurm does not answer: {}", complaint_of(listed));
  Survey survey;
  for (const auto& line : split(listed.output, '\n')) {
    const Strings fields = split(line, '|');
    if (fields.size() < 4) continue;
    survey.nodes += static_cast<size_t>(parse_integer(fields[0]).value_or(0));
    survey.largest.millicpus =
        std::max(survey.largest.millicpus, parse_integer(fields[1]).value_or(0) * 1000);
    survey.largest.memory = std::max(survey.largest.memory, parse_integer(fields[2]).value_or(0) * kMebibyte);
    for (const auto& resource : split(fields[3], ',')) {
      // gpu:4 or gpu:a100:4(S:0-1).
      const Strings parts = split(resource.substr(0, resource.find('(')), ':');
      if (parts.size() < 2 || parts[0] != "gpu") continue;
      if (parts.size() > 2) survey.gpu_types.insert(parts[1]);
      survey.largest.gpus.resize(
          std::max(survey.largest.gpus.size(), static_cast<size_t>(parse_integer(parts.back()).value_or(0))));
    }
  }
  if (survey.nodes == 0)
    bad_environment(
        "Slurm has no nodes{}",
        partition.empty() ? "" : std::format(" in the partition '{}'. See `sinfo`", excerpt(partition)));
  return survey;
}

// Steps are set up as on this machine, since the nodes see its files. Only the start differs.
class SlurmTarget final : public Cluster {
 public:
  SlurmTarget(const Surroundings& around, const Settings& settings)
      : Cluster(around, settings),
        machine_(local::make_target(around, settings)),
        mailbox_(around.home, around.facts.id) {}

  Json address() override { return Json::object(); }

  std::string find_offer(Findings& findings) override {
    std::string offer;
    is_usable_ = findings.attempt("", [&] {
      const plan::Resources largest{
          nodes().largest.millicpus, nodes().largest.memory, {static_cast<int>(nodes().largest.gpus.size())}};
      if (const std::string& refusal = refusal_of(target_options()); !refusal.empty())
        bad_environment(
            "Slurm would refuse every job: {}. Check the target's partition, account, qos and time_limit",
            refusal);
      offer = std::format("{} with up to {}", counted(nodes().nodes, "node"), largest.describe());
    });
    return offer;
  }

  void place(Job& job) override {
    if (job.provisioning == plan::Provisioning::Spot && !settings_.options.contains("spot"))
      job.notes.push_back(
          std::format("{} has no `spot` options, so spot machines are not a choice there", settings_.name));
  }

  Fit fit_of(const Job& job, const plan::Placement& placement) override {
    Job placed = job;
    placed.take(placement);
    try {
      const Fit fit = machine_->fit_of(job, placement);
      return refusal_of(options_for(placed, nullptr)).empty() ? fit : std::max(fit, Fit::TooLarge);
    } catch (const Error&) {
      return Fit::NoEngine;
    }
  }

  std::string inspect(const Job& given, Findings& findings) override {
    examine(findings);
    findings.attempt(given.path, [&] { refuse_local_features(given, settings_); });
    const Job job = is_usable_ ? fitted(given, &findings) : given;
    findings.attempt(job.path, [&] {
      if (const std::string refusal = is_usable_ ? refusal_of(options_for(job, &findings)) : "";
          !refusal.empty())
        bad_environment("Slurm would refuse it: {}. It asks for {} of {}. Ask for less, or pass --fit",
                        refusal, counted(count_nodes(job), "node"),
                        demand_of_node(job).is_empty() ? "any size" : demand_of_node(job).describe());
    });
    return settings_.name + ": " + machine_->inspect(job, findings);
  }

  void prepare(Findings& findings) override { machine_->prepare(findings); }
  std::optional<Identity> identify(const Job& job, bool may_build) override {
    return machine_->identify(job, may_build);
  }

  void submit(const Job& given, const Attempt& attempt) override {
    const Job job = fitted(given, nullptr);
    std::vector<launcher::Order> orders(count_nodes(job));
    for (size_t node = 0; node < orders.size(); ++node) orders[node] = order_for(job, attempt, node);
    join_up(orders, job);
    launcher::Order& leader = orders.front();
    leader.claim_path = mailbox_.claim(attempt.token);
    leader.exit_path = mailbox_.exit(attempt.token);
    if (orders.size() > 1) leader.start_others = command_for_others(job, attempt.token);
    make_folders(mailbox_.folder, 0700);
    write_file(mailbox_.orders(attempt.token), seal(orders, key_), 0600);
    send(job, attempt,
         {{"name", file_name_for(job.task->name)},
          {"options", options_for(job, nullptr)},
          {"launcher", launcher_path()},
          {"key", key_}},
         Json::object());
  }

  bool has_checkpoint(const Job& job) override { return machine_->has_checkpoint(job); }
  void promise_volume(const std::string& name) override { machine_->promise_volume(name); }
  void create_volume(const std::string& name, const Json& claim) override {
    machine_->create_volume(name, claim);
  }
  bool delete_volume(const std::string& name) override { return machine_->delete_volume(name); }

 private:
  std::function<std::unique_ptr<Scheduler>()> scheduler_maker() override {
    return [&home = around_.home, id = around_.facts.id] { return make_scheduler(home, id); };
  }

  const Survey& nodes() {
    if (!find_program("sbatch"))
      bad_environment("there is no sbatch on {}",
                      settings_.is_agent
                          ? "the login node's PATH. Give the target a `setup` line that loads it"
                          : "this machine. Run Cogway on a login node, or give the target `ssh: HOST`");
    return nodes_ ? *nodes_ : nodes_.emplace(survey_nodes(settings_.option("partition")));
  }

  Job fitted(Job job, Findings* findings) {
    if (settings_.fit) shrink_processes(job, nodes().largest, findings);
    return job;
  }

  Strings target_options() const {
    Strings options;
    for (const auto* name : {"partition", "account", "qos"}) {
      if (settings_.options.contains(name))
        options.push_back(std::format("--{}={}", name, settings_.option(name)));
    }
    if (const Millis limit = settings_.options.value("time_limit", Millis{0}); limit > 0)
      options.push_back(std::format("--time={}", rounded_up(limit, 60'000)));
    options.push_back(
        std::format("--signal=B:URG@{}", std::min<int64_t>(rounded_up(settings_.grace, 1000), UINT16_MAX)));
    for (const Json& option : member(settings_.options, "sbatch")) options.push_back(option);
    return options;
  }

  // The cluster's name for a model; nothing if any must do.
  std::optional<std::string> gres_for(const plan::GpuModel& model) {
    for (const auto& [name, gres] : member(settings_.options, "gres").items()) {
      if (plan::gpu_model_named(name).satisfies(model)) return gres;
    }
    for (const auto& type : nodes().gpu_types) {
      if (plan::gpu_model_named(type).satisfies(model)) return "gpu:" + type;
    }
    if (nodes().gpu_types.empty()) return std::nullopt;
    bad_environment(
        "it asks for {} GPUs, but Slurm's are {}. Name the one to take under the target's gres, or pass "
        "--fit",
        model.name(), join({nodes().gpu_types.begin(), nodes().gpu_types.end()}, ", "));
  }

  Strings node_options(const Job& job, Findings* findings) {
    const plan::Resources demand = demand_of_node(job);
    Strings options{
        "--ntasks-per-node=1",
        std::format("--cpus-per-task={}", std::max<int64_t>(1, rounded_up(demand.millicpus, 1000)))};
    if (demand.gpus.count == 0) return options;
    const auto gres = demand.gpus.model.family.empty() ? "gpu" : gres_for(demand.gpus.model);
    if (!gres && findings != nullptr)
      findings->note(Blame::Environment, job.path,
                     std::format("Slurm's GPUs have no types here, so it may get another model than {}",
                                 demand.gpus.model.name()));
    options.push_back(std::format("--gres={}:{}", gres.value_or("gpu"), demand.gpus.count));
    return options;
  }

  Strings options_for(const Job& job, Findings* findings) {
    Strings options = target_options();
    for (auto& option : node_options(job, findings)) options.push_back(std::move(option));
    options.push_back(std::format("--nodes={}", count_nodes(job)));
    if (const int64_t memory = demand_of_node(job).memory; memory > 0)
      options.push_back(std::format("--mem={}M", rounded_up(memory, kMebibyte)));
    if (job.provisioning != plan::Provisioning::Spot) return options;
    for (const Json& option : member(settings_.options, "spot")) options.push_back(option);
    return options;
  }

  const std::string& refusal_of(const Strings& options) {
    if (const auto known = refusals_.find(options); known != refusals_.end()) return known->second;
    Strings command{"sbatch", "--test-only", "--wrap=true"};
    command.insert(command.end(), options.begin(), options.end());
    const Finished tried = run_slurm(command);
    const std::string complaint = tried.status == 0 ? "" : complaint_of(tried);
    // These pass by themselves.
    return refusals_[options] =
               says_any(complaint, {"Submit", "not available (down", "nodes are busy"}) ? "" : complaint;
  }

  Strings command_for_others(const Job& job, const std::string& token) {
    Strings ranks;
    while (ranks.size() + 1 < count_nodes(job)) ranks.push_back(std::to_string(ranks.size() + 1));
    Strings command{"srun",
                    "--relative=1",
                    std::format("--nodes={}", ranks.size()),
                    std::format("--ntasks={}", ranks.size()),
                    "--kill-on-bad-exit=0",
                    "--wait=0",
                    "--mpi=none",
                    "--export=ALL"};
    for (auto& option : node_options(job, nullptr)) command.push_back(std::move(option));
    command.insert(command.end(),
                   {launcher_path(), mailbox_.orders(token), join(ranks, ","), "SLURM_PROCID"});
    return command;
  }

  launcher::Order order_for(const Job& job, Attempt attempt, size_t node) {
    const bool is_gang = count_nodes(job) > 1;
    const std::string name = std::format("{}-{}", attempt.token, node);
    attempt.gpus = late_gpus((is_gang ? job.members[node].resources : demand_of_node(job)).gpus.count);
    // Socket paths made under the temporary folder must stay short, and it is best on the node's own disk.
    launcher::Order order{.work_folder = "/tmp/cogway-" + name};
    const local::Scratch scratch{around_.home.scratch(around_.facts.id) + "/" + name,
                                 order.work_folder + "-tmp"};
    launcher::Request& request = order.request =
        machine_->write(job, attempt, scratch, is_gang ? std::optional(node) : std::nullopt, launcher_path());
    request.record_path = order.work_folder + "/record";
    if (node > 0) request.log_path = order.work_folder + "/log";
    // Nodes may be one machine, where a launcher takes every process with its mark for its own.
    if (node > 0) request.traces.attempt = name;
    order.checkpoint = around_.home.checkpoints(around_.facts.id) + "/" + job.step_id();
    const auto is_lasting = [](const plan::Attachment& each) {
      return each.kind == plan::Attachment::Kind::BucketMount || each.kind == plan::Attachment::Kind::Claim;
    };
    const std::string pod = dump(job.processes().front().pod);
    const std::string words = join(plan::known_words(job.processes().front()), " ");
    order.has_lasting_mount = std::ranges::any_of(job.program().attachments, is_lasting) ||
                              says_any(pod, {"persistentVolumeClaim", "\"nfs\"", "hostPath"});
    order.names_bucket = says_any(words, {"/gcs/", "gs://", "s3://"});
    return order;
  }

  const std::string& launcher_path() {
    if (!launcher_path_.empty()) return launcher_path_;
    const std::string path =
        around_.home.tools() + "/launcher-" + hash_of(embedded::remote_launcher()).substr(0, 16);
    if (!exists(path)) publish_file(path, embedded::remote_launcher(), 0755);
    return launcher_path_ = path;
  }

  std::unique_ptr<local::Machine> machine_;
  Mailbox mailbox_;
  std::optional<Survey> nodes_;
  bool is_usable_ = false;
  std::map<Strings, std::string> refusals_;  // By sbatch's options; empty for none.
  std::string launcher_path_;
};

}  // namespace

std::unique_ptr<Elsewhere> make_target(const Surroundings& around, const Settings& settings) {
  return std::make_unique<SlurmTarget>(around, settings);
}

}  // namespace cogway::targets::slurm
