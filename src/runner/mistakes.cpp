#include "runner/mistakes.hpp"

#include <algorithm>

#include "plan/command.hpp"
#include "plan/usage.hpp"

namespace cogway::runner {
namespace {

// How many tasks come before each, along its longest chain.
std::vector<size_t> depths_in(const plan::Graph& graph) {
  std::vector<size_t> depths(graph.tasks.size());
  std::vector<size_t> open_needs;
  std::vector<size_t> ready;
  for (const auto& task : graph.tasks) {
    if (task.needs.empty()) ready.push_back(open_needs.size());
    open_needs.push_back(task.needs.size());
  }
  for (size_t next = 0; next < ready.size(); ++next) {
    for (const size_t later : graph.tasks[ready[next]].dependents) {
      depths[later] = std::max(depths[later], depths[ready[next]] + 1);
      if (--open_needs[later] == 0) ready.push_back(later);
    }
  }
  return depths;
}

// A step that is handed another's results is there to report or publish them, and nothing need wait for it.
bool is_loose_end(const plan::Task& task) {
  const auto is_result = [](const plan::Binding& binding) {
    return binding.kind == plan::Binding::Kind::TaskOutput;
  };
  return task.dependents.empty() && !task.runs_after_failure &&
         std::ranges::none_of(task.bindings, is_result);
}

bool is_same_value(const Json& first, const Json& second) {
  return first == second || text_of(first) == text_of(second);
}

}  // namespace

void Mistakes::see(const plan::Job& job) {
  if (users_.contains(job.task) || job.program().wants_own_machine) return;
  User& user = users_[job.task] = {.path = job.path, .steps = 1};
  for (const auto& process : job.processes()) {
    for (const auto& word : plan::known_words(process)) {
      for (const auto* prefix : {"gs://", "s3://", "r2://", "minio://", "/gcs/"})
        storage::find_bucket_names(word, prefix, user.buckets);
    }
  }
  for (const auto& [name, value] : job.inputs) {
    const bool is_bucket =
        contains(lowercase(name), "bucket") && value && !plan::is_unknown(value) && value->is_string();
    if (is_bucket && !plan::is_remote(text_of(*value)))
      storage::find_bucket_names("//" + text_of(*value), "//", user.buckets);
  }
}

void Mistakes::report(bool has_work, Findings& findings) const {
  for (const auto& component : context_.plan.components) report_unawaited(component.graph, findings);
  report_parameters(has_work, findings);
}

Mistakes::User Mistakes::user_at(const plan::Task& task) const {
  if (const auto seen = users_.find(&task); seen != users_.end()) return seen->second;
  User group;
  if (task.recurs) return group;
  for (const auto& inner : task.component->graph.tasks) {
    User part = user_at(inner);
    if (group.path.empty()) group.path = std::move(part.path);
    group.buckets.merge(part.buckets);
    group.steps += part.steps;
  }
  return group;
}

void Mistakes::report_unawaited(const plan::Graph& graph, Findings& findings) const {
  const std::vector<size_t> depths = depths_in(graph);
  std::vector<User> users;
  std::map<std::string, size_t> last_users;  // By bucket.
  for (size_t i = 0; i < graph.tasks.size(); ++i) {
    for (const auto& bucket : users.emplace_back(user_at(graph.tasks[i])).buckets) {
      size_t& last = last_users.try_emplace(bucket, i).first->second;
      if (depths[i] > depths[last]) last = i;
    }
  }
  for (size_t i = 0; i < graph.tasks.size(); ++i) {
    // A group of several steps is a line of work of its own.
    if (users[i].steps != 1 || !is_loose_end(graph.tasks[i])) continue;
    const auto shared = std::ranges::find_if(users[i].buckets, [&](const std::string& bucket) {
      const size_t last = last_users[bucket];
      // Two branches may well exclude each other.
      return depths[last] > depths[i] && !(graph.tasks[i].condition && graph.tasks[last].condition);
    });
    if (shared == users[i].buckets.end()) continue;
    findings.warn(Blame::Input, users[i].path,
                  std::format("nothing waits for {}, although later steps, such as {}, get the same bucket "
                              "{}. If one reads what it writes, put .after() on that one",
                              users[i].path, users[last_users[*shared]].path, *shared));
  }
}

void Mistakes::report_parameters(bool has_work, Findings& findings) const {
  const plan::Plan& plan = context_.plan;
  auto usages = plan::usage_of_parameters(*plan.root);
  for (const auto& [name, port] : plan.root->inputs) {
    const plan::Usage& usage = usages[name];
    if (!usage.is_used && !plan.used_anywhere.contains(name))
      findings.warn(Blame::Input, "",
                    std::format("{}: nothing uses the parameter '{}'. Pass it to a step, or remove it",
                                context_.run.file, name));
    Json value = member(context_.run.parameters, name);
    if (value.is_null() && port.fallback && port.fallback->constant) value = *port.fallback->constant;
    for (const auto& [graph, branches] : usage.branches) {
      const auto may_run = [&](const auto& branch) {
        return is_same_value(branch.first, value) || !skipped_.contains(branch.second);
      };
      // One If is an option that may well be off.
      if (value.is_null() || (branches.size() < 2 && has_work) || usage.open_ended.contains(graph) ||
          std::ranges::any_of(branches, may_run))
        continue;
      Strings choices;
      for (const auto& branch : branches) choices.push_back(excerpt(text_of(branch.first)));
      findings.add(
          {has_work || branches.size() < 2 ? Severity::Warning : Severity::Error, Blame::Input, "",
           std::format("{}: no branch runs when the parameter '{}' is '{}'. There are branches for: {}",
                       context_.run.file, name, excerpt(text_of(value)), join(choices, ", "))});
    }
  }
}

}  // namespace cogway::runner
