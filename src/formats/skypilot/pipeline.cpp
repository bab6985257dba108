#include "formats/skypilot/pipeline.hpp"

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "formats/linking.hpp"
#include "formats/skypilot/task.hpp"

namespace cogway::formats::skypilot {
namespace {

using plan::Text;
using ReferenceKind = plan::Reference::Kind;

constexpr size_t kMostTasks = 256;

bool is_header(const Node& node, bool is_alone) {
  return node["execution"] || (!is_alone && node.json().size() == 1 && node["name"]);
}

class PipelineReader {
 public:
  PipelineReader(const Document& document, const Caller& caller, Findings& findings)
      : caller_(caller),
        findings_(findings),
        header_(document, member({}, "")),
        root_(plan_.components.emplace_back()) {
    for (const Json& root : document.roots()) nodes_.emplace_back(document, root);
    if (is_header(nodes_.front(), nodes_.size() == 1)) {
      header_ = nodes_.front();
      nodes_.erase(nodes_.begin());
    }
    if (nodes_.empty() || nodes_.size() > kMostTasks)
      bad_input("{}: needs from 1 to {} tasks", document.name(), kMostTasks);
    plan_.name = (nodes_.size() == 1 && !header_ ? nodes_.front() : header_)["name"].spelling();
    if (plan_.name.empty()) plan_.name = file_name_for(fs::path(document.name()).stem().string());
  }

  plan::Plan read() {
    plan_.root = &root_;
    root_.name = plan_.name;
    is_group_ = header_["execution"].choice({"serial", "parallel"}) == 1;
    name_tasks();
    for (size_t i = 0; i < nodes_.size(); ++i) findings_.attempt(tasks_[i].name, [&] { read_task(i); });
    if (is_group_) {
      read_group();
    } else {
      header_.only({"name", "execution"});
      for (size_t i = 1; i < tasks_.size(); ++i) tasks_[i].needs = tasks_[i].only_after = {i - 1};
      link_tasks(tasks_, [&](size_t task) { return nodes_[task]; });
    }
    return std::move(plan_);
  }

 private:
  void name_tasks() {
    for (const auto& node : nodes_) {
      const std::string given = node["name"].spelling();
      if (is_group_ && (given.empty() || !header_["name"]))
        node.fail("a job group and each of its tasks need a 'name'");
      const std::string numbered = std::format("{}-{}", given.empty() ? plan_.name : given, tasks_.size());
      const std::string name = given.empty() && nodes_.size() == 1 ? plan_.name : given;
      const bool is_taken = std::ranges::find(tasks_, name, &plan::Task::name) != tasks_.end();
      if (is_taken && is_group_) node.fail("a second task is named '{}'. Rename one", excerpt(name));
      plan::Task& task = tasks_.emplace_back(plan::Task{.name = name.empty() || is_taken ? numbered : name});
      check_task_name(task.display_name = task.name, node["name"]);
      if (std::ranges::count(tasks_, task.name, &plan::Task::name) > 1)
        node.fail("a second task is named '{}'. Rename one", task.name);
    }
  }

  void read_task(size_t index) {
    const Node& node = nodes_[index];
    node.only({"name", "num_nodes", "workdir", "setup", "run", "resources", "envs", "secrets", "file_mounts",
               "volumes", "service", "config", "event_callback", "pool", "api_server_access",
               "managed_secrets", "inputs", "outputs", "experimental"});
    plan::Task& task = tasks_[index];
    plan::Component& component = plan_.components.emplace_back(
        plan::Component{.name = task.name, .kind = plan::Component::Kind::Program});
    task.component = &component;
    plan::Program& program = component.program;
    TaskFile file{node, task.name, caller_, plan_, findings_};
    const int64_t count = node["num_nodes"] ? node["num_nodes"].integer() : 1;
    if (count < 1 || count > static_cast<int64_t>(plan::kMostGangMembers))
      node["num_nodes"].fail("num_nodes must be from 1 to {}", plan::kMostGangMembers);
    read_variables(file, program);
    add_own_variables(program, index, count);
    read_resources(file, program, task);
    read_mounts(file, program);
    find_lost_results(file, program);
    report_the_rest(file);
    if (node["service"] && tasks_.size() > 1)
      node["service"].fail("a service must be the only task in its file");
    if (node["service"]) plan_.service = read_service(file, program);
    program.image = Text::literal(program.placements.front().image);
    read_scripts(file, program);
    program.wants_own_machine = true;
    // A machine of its own has all of its shared memory.
    program.pod = {
        .constant = plan::make_value({{"volumes", {{{"name", "shm"}, {"emptyDir", {{"medium", "Memory"}}}}}},
                                      {"volumeMounts", {{{"name", "shm"}, {"mountPath", "/dev/shm"}}}}})};
    plan::Gang gang;
    for (int64_t rank = 0; rank < count; ++rank) {
      gang.members.push_back({.name = std::format("rank {}", rank)});
      host_names_.push_back(std::format("{}-{}.{}", task.name, rank, plan_.name));
    }
    if (count > 1) program.gang = [gang](const plan::Call& /*call*/) { return gang; };
  }

  // Recovery must not change it: scripts name their checkpoints after it.
  Text task_id(size_t index) const {
    Text id = Text::literal("sky-managed-");
    (id += Text::hole(ReferenceKind::RunStamp)) +=
        "_" + plan_.name + (tasks_.size() > 1 ? "_" + tasks_[index].name : "") + "_";
    (id += Text::hole(ReferenceKind::RunNumber)) += std::format("-{}", index);
    return id += Text::hole(ReferenceKind::InstanceSuffix, tasks_[index].name);
  }

  void add_own_variables(plan::Program& program, size_t index, int64_t count) const {
    Text addresses;
    for (int64_t rank = 0; rank < count; ++rank)
      (addresses += rank > 0 ? "\n" : "") += Text::hole(ReferenceKind::NodeAddress, std::to_string(rank));
    Text ids;
    for (size_t i = 0; i < tasks_.size(); ++i) (ids += i > 0 ? "\n" : "") += task_id(i);
    const Json cluster{
        {"cluster_name", tasks_[index].name}, {"cloud", "Cogway"}, {"region", "local"}, {"zone", nullptr}};
    program.environment.insert(program.environment.end(),
                               {{"SKYPILOT_NODE_RANK", Text::hole(ReferenceKind::NodeRank)},
                                {"SKYPILOT_NODE_IPS", addresses},
                                {"SKYPILOT_NUM_NODES", Text::literal(std::to_string(count))},
                                {"SKYPILOT_NUM_GPUS_PER_NODE", Text::hole(ReferenceKind::GpuCount)},
                                {"SKYPILOT_USER", Text::literal(caller_.user)},
                                {"SKYPILOT_CLUSTER_INFO", Text::literal(dump(cluster))},
                                {"SKYPILOT_TASK_ID", task_id(index)},
                                {"SKYPILOT_TASK_IDS", ids},
                                {"SKYPILOT_MANAGED_JOB_ID", Text::hole(ReferenceKind::RunNumber)},
                                {"SKYPILOT_INTERNAL_JOB_ID", Text::literal("1")}});
    if (is_group_) program.environment.emplace_back("SKYPILOT_JOBGROUP_NAME", Text::literal(plan_.name));
  }

  void report_the_rest(const TaskFile& file) {
    const Node& node = file.node;
    if (node["service"] && node["pool"])
      node["pool"].fail("a task cannot be both a service and a pool. Remove one");
    if (node["pool"]) {
      plan_.unsupported.push_back(
          {Severity::Error, Blame::Environment, file.name,
           node["pool"].place() + ": Cogway keeps no pool of workers. Remove the section, and run each job"});
    }
    for (const auto& entry : node["config"].entries()) {
      if (entry.first != "hooks")
        file.note(std::format("config.{} is not applied here", excerpt(entry.first)));
    }
    for (const auto& [script, name] :
         {std::pair{node["event_callback"], "event_callback"}, {node["config"]["hooks"], "config.hooks"}}) {
      if (script)
        findings_.warn(
            Blame::Input, file.name,
            std::format("{} is never run. A step gets SIGTERM and a grace period before it is stopped",
                        name));
    }
    for (const auto* field : {"inputs", "outputs", "api_server_access", "experimental"}) {
      if (node[field]) file.note(std::format("a task's {} has no meaning here", field));
    }
  }

  void read_group() {
    root_.graph.runs_together = true;
    for (auto& component : plan_.components) component.program.host_names = host_names_;
    for (const auto& entry : header_.entries()) {
      if (std::ranges::count(std::array{"name", "execution", "primary_tasks", "termination_delay"},
                             entry.first) == 0)
        findings_.note(Blame::Input, "",
                       std::format("a job group's {} has no meaning here", excerpt(entry.first)));
    }
    Strings names;
    for (const auto& task : tasks_) names.push_back(task.name);
    const Strings primaries = header_["primary_tasks"].strings();
    for (const auto& name : primaries) {
      if (std::ranges::count(names, name) == 0)
        header_["primary_tasks"].fail("there is no task '{}'. {}", excerpt(name), suggest(name, names));
    }
    for (auto& task : tasks_) {
      if (primaries.empty() || std::ranges::count(primaries, task.name) > 0) continue;
      Node delay = header_["termination_delay"];
      if (delay.json().is_object()) delay = delay[delay[task.name] ? task.name : "default"];
      task.serves_for = delay ? parse_duration(delay.spelling()) : 0;
      if (!task.serves_for)
        delay.fail("'{}' is not a duration. Give one such as 30s or 5m", excerpt(delay.spelling()));
    }
  }

  const Caller& caller_;
  Findings& findings_;
  Node header_;
  std::vector<Node> nodes_;
  plan::Plan plan_;
  plan::Component& root_;
  std::vector<plan::Task>& tasks_ = root_.graph.tasks;
  Strings host_names_;
  bool is_group_ = false;
};

}  // namespace

bool is_task(const Json& root) {
  constexpr std::array kFields{"run",         "setup",     "resources", "name",    "envs",   "workdir",
                               "file_mounts", "num_nodes", "service",   "secrets", "volumes"};
  return std::ranges::any_of(kFields, [&](const char* field) { return root.contains(field); });
}

plan::Plan read_pipeline(const Document& document, const Caller& caller, Findings& findings) {
  return PipelineReader(document, caller, findings).read();
}

}  // namespace cogway::formats::skypilot
