#pragma once

#include <map>
#include <set>

#include "runner/context.hpp"

namespace cogway::runner {

// Finds faults in a pipeline that would run, but not do what its author meant. A preview tells it of the
// steps.
class Mistakes {
 public:
  explicit Mistakes(const Context& context) : context_(context) {}

  void see(const plan::Job& job);
  void see_skipped(const plan::Task* task) { skipped_.insert(task); }
  void report(bool has_work, Findings& findings) const;

 private:
  struct User {
    std::string path;
    std::set<std::string> buckets;
    size_t steps = 0;
  };

  // A group stands for the steps in it.
  User user_at(const plan::Task& task) const;
  void report_unawaited(const plan::Graph& graph, Findings& findings) const;
  void report_parameters(bool has_work, Findings& findings) const;

  const Context& context_;
  std::map<const plan::Task*, User> users_;
  std::set<const plan::Task*> skipped_;
};

}  // namespace cogway::runner
