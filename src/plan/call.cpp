#include "plan/call.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"

namespace cogway::plan {

std::string Call::step_id() const {
  if (const auto assigned = instance_ids.find(path); assigned != instance_ids.end()) return assigned->second;
  return as_uuid(hash_of(run->id + "/" + path));
}

std::string Call::pod_name() const {
  const std::string name = run->resource_name + "-" + task->name;
  return path == task->name ? name : name + "-" + step_id().substr(0, 8);
}

std::string Call::fill(const Reference& reference) const {
  using Kind = Reference::Kind;
  switch (reference.kind) {
    case Kind::Parameter: {
      const Value value = value_named(inputs, reference.name);
      if (is_unknown(value)) throw NotKnownYet();
      if (value) return text_of(*value);
      if (!component().inputs.contains(reference.name))
        bad_input("'{}' has no value: the step that gives it was skipped", reference.name);
      bad_input(
          "the optional input '{}' has no value, but a placeholder needs one. Give it a default, or use "
          "dsl.IfPresentPlaceholder",
          reference.name);
    }
    case Kind::RunParameter: return text_of(*run->parameters.at(reference.name));
    case Kind::PodName: return pod_name();
    case Kind::RunName: return run->name;
    case Kind::RunResourceName: return run->resource_name;
    case Kind::RunId: return run->id;
    case Kind::RunCreated: return utc_timestamp(run->created);
    case Kind::RunStamp: {
      const std::string seconds = replace_all(replace_all(utc_timestamp(run->created), "T", "-"), ":", "-");
      return std::format("{}-{:03}000", seconds.substr(0, seconds.find('Z')), run->created % 1000);
    }
    case Kind::RunNumber: return std::to_string(short_hash_of(run->id) >> 33U);
    case Kind::Root: return run->root;
    case Kind::Workspace: return run->workspace;
    case Kind::CloudProject: return run->cloud_project;
    case Kind::CloudLocation: return run->cloud_location;
    case Kind::Nothing: return "";
    case Kind::TaskName: return task->name;
    case Kind::TaskId: return step_id();
    case Kind::InstanceSuffix:
      return instance_ids.contains(reference.name) ? "-" + instance_ids.at(reference.name).substr(0, 8) : "";
    default: bad_input("a placeholder for artifacts or outputs only works in a step's command and inputs");
  }
}

}  // namespace cogway::plan
