#pragma once

#include <optional>

#include "base/error.hpp"
#include "formats/baked_secrets.hpp"
#include "formats/source.hpp"
#include "plan/plan.hpp"

namespace cogway::formats {

// What some formats need to know of the command that names their file.
struct Caller {
  std::string folder = "/";  // Where relative paths start.
  std::string user;
  std::map<std::string, std::string> variables;
  std::set<std::string> secrets;
  // False if the above is lost and the plan is only wanted for its steps' names.
  bool is_known = true;
};

// Reads a pipeline of any format. Gives nothing if it has added an error to `findings`.
std::optional<plan::Plan> read_plan(const Source& source, Findings& findings, const Caller& caller = {});

struct Reading {
  std::optional<plan::Plan> plan;
  BakedSecrets secrets;
  std::string storable_text;  // The same pipeline without them; empty if there are none.
};

Reading read_pipeline(const Source& source, Findings& findings, const Caller& caller);

}  // namespace cogway::formats
