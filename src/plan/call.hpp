#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace cogway::plan {

// What placeholders can ask about a run.
struct RunFacts {
  std::string id;
  std::string name;
  std::string resource_name;
  Millis created = 0;
  std::string root;
  std::string workspace;
  std::string cloud_project;
  std::string cloud_location;
  Values parameters;
};

// A task whose inputs have arrived.
struct Call {
  const Task* task = nullptr;
  const RunFacts* run = nullptr;
  std::string path;
  Values inputs;
  // Inputs that name the step's own files, and so are filled for each attempt.
  std::vector<std::pair<std::string, const Shape*>> late_inputs;
  RetryPolicy retry;
  // Stands for the executions that it only runs after; 0 if there are none, nothing if not known yet.
  std::optional<uint64_t> after = 0;
  // False in a preview, under a condition or loop that cannot be decided yet.
  bool is_certain = true;
  size_t group_size = 0;  // If it must run together with other steps, how many they are in all.
  // The step ids, by path, that resumes have assigned in place of the default ones.
  std::map<std::string, std::string> instance_ids;

  const Component& component() const { return *task->component; }
  // The same for all attempts, and for resumes that do not change the step.
  std::string step_id() const;
  std::string pod_name() const;
  // Fills a hole that needs no files.
  std::string fill(const Reference& reference) const;
  Filler filler() const {
    return [this](const Reference& reference) { return fill(reference); };
  }
};

}  // namespace cogway::plan
