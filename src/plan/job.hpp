#pragma once

#include <span>
#include <string>

#include "plan/call.hpp"
#include "plan/resources.hpp"

namespace cogway::plan {

// A call of a program with its settings resolved: all that a target needs to run it.
struct Job : Call {
  // In a preview, settings that depend on unknown values stay empty, and `is_complete` is false.
  explicit Job(Call call);

  const Program& program() const { return member.program ? *member.program : component().program; }
  // The members of its gang, or else itself.
  std::span<const Job> processes() const { return members.empty() ? std::span(this, 1) : std::span(members); }
  void take(const Placement& chosen);
  // Work that is redone or changed is a new job, which must not find the folders of the earlier one.
  void set_instance(const std::map<std::string, std::string>& ids, int64_t generation);
  std::string number() const;
  // What it would ask for in all under this placement.
  Resources demand_of(const Placement& candidate) const;

  std::string image;
  Resources resources;  // A gang's are those of all its members.
  Json pod;
  std::string accelerator;          // As the file names it.
  bool applies_environment = true;  // False if its variables only go to its task config.
  bool is_complete = true;
  bool asks_for_gpus = false;  // In its placement, even if its request has been shrunk since.

  std::vector<Job> members;
  Millis longest_wait = 0;
  Strings notes;
  Provisioning provisioning = Provisioning::Standard;
  Json custom_job;
  int64_t earlier_forms = 0;  // Of this step in this run, which resumes have set aside.

  std::string target;                    // Its name, once the job has been placed.
  bool is_elsewhere = false;             // That target is a cluster, which shares out its own resources.
  const Placement* placement = nullptr;  // The one taken, if it has any.
  // Of a gang's member.
  Member member;
  size_t rank = 0;

 private:
  Job(const Call& call, Member as_member, size_t at_rank);
  void resolve();
  void gather();
};

}  // namespace cogway::plan
