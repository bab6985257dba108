#pragma once

#include <map>

#include "engine/engine.hpp"

// The part of a run that is under way: a tree of graphs, their tasks and the tasks' iterations.
namespace cogway::engine {

// Adds up the outcomes of a graph's tasks or a loop's iterations.
struct Tally {
  void add(const Outcome& outcome);
  Outcome outcome() const;

  size_t failures = 0;
  Strings first_errors;
  std::vector<std::pair<std::string, std::string>> failed_steps;
  bool canceled = false;
  std::optional<uint64_t> executions = 0;
};

// Order does not matter to a sum, so it is the same however the steps were scheduled.
inline std::optional<uint64_t> combined(std::optional<uint64_t> a, std::optional<uint64_t> b) {
  return a && b ? std::optional(*a + *b) : std::nullopt;
}

// A task that has begun and is a graph, a loop or both.
struct Engine::Group {
  // A loop's outputs: lists, in item order, of what its iterations gave.
  plan::Values collected() const;

  plan::Call call;
  std::map<size_t, std::unique_ptr<Scope>> scopes;  // By iteration.

  plan::Value items;
  size_t total = 0;
  size_t started = 0;
  size_t finished = 0;
  bool is_open = false;  // Whether it is in open_loops_.
  std::list<const Group*>::iterator live;
  std::map<size_t, plan::Values> results;
  Tally tally;
};

struct Engine::Node {
  Scope* scope = nullptr;
  const plan::Task* task = nullptr;
  size_t waiting_for = 0;
  bool is_certain = true;
  bool takes_turn = false;       // It counts against its graph's limit.
  bool follows_failure = false;  // It was skipped because something before it failed.
  Outcome outcome;
  std::unique_ptr<Group> group;
};

struct Engine::Scope {
  std::string path_of(const plan::Task& task) const;
  // A recursion that repeats the way by which it came counts up, as in "again[3]", and does not nest.
  void name_recursion(const plan::Task& task, Scope& inner) const;
  // The earlier task that keeps this one from running, if any.
  const Node* blocker_of(const plan::Task& task) const;
  plan::Value value_of(const plan::Source& source) const;
  plan::Value value_of(const plan::Binding& binding, const plan::Task& consumer) const;
  // Throws if an output that must have a value has none.
  // Throws if the call lacks a value because the task that gives it was skipped.
  void require_results(const plan::Call& consumer) const;
  plan::Values outputs() const;

  Instance owner{};
  plan::Call call;
  std::vector<Node> nodes;
  size_t unfinished = 0;
  size_t unfinished_masters = 0;  // Tasks that do not only serve others.
  size_t in_flight = 0;
  std::list<Node*> held;   // Tasks that wait for the graph's limit.
  bool cleans_up = false;  // It is part of a task that runs whatever happened.
  // Of a recursion: its first round's path, what that added to the enclosing round's, and its count.
  std::string first_round;
  std::string way;
  size_t round = 0;
  Tally tally;
};

}  // namespace cogway::engine
