#pragma once

#include "base/node.hpp"
#include "formats/reader.hpp"

// The parts of one SkyPilot task.
namespace cogway::formats::skypilot {

struct TaskFile {
  Node node;
  std::string name;
  const Caller& caller;
  plan::Plan& plan;
  Findings& findings;
  std::map<std::string, std::string> variables;  // What $NAME stands for outside the scripts.

  // The node's string with its $NAME and ${NAME} replaced. An unknown name stays as written.
  std::string expanded(const Node& text) const { return expand(text.spelling()); }
  std::string expand(std::string_view text) const;
  void note(std::string message) const { findings.note(Blame::Input, name, std::move(message)); }
};

// Sets the file's variables, and gives the program those that the caller does not.
void read_variables(TaskFile& file, plan::Program& program);

// Sets the program's placements, and the task's retries.
void read_resources(const TaskFile& file, plan::Program& program, plan::Task& task);

// workdir, file_mounts and volumes.
void read_mounts(const TaskFile& file, plan::Program& program);

// Warns if `run` seems to put its results where they end with the task.
void find_lost_results(const TaskFile& file, const plan::Program& program);

// Gives the program a command that runs `setup` on all nodes and then `run`.
void read_scripts(const TaskFile& file, plan::Program& program);
// Sets the program's port too.
plan::Service read_service(const TaskFile& file, plan::Program& program);

}  // namespace cogway::formats::skypilot
