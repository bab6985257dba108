#pragma once

#include <map>
#include <string>

#include "plan/job.hpp"

namespace cogway::runner {

// What a step's result depends on, in named parts, so that a miss can be explained. A value is short
// text, or "#" and a digest.
struct CacheKey {
  using Parts = std::map<std::string, std::string>;

  Parts own;      // What the pipeline and earlier steps decide.
  Parts outside;  // Image, packages, variables and the content of imported data.
  std::string imported_uris;
  std::string custom;  // The author's key, which then stands for all of the above.

  std::string hash() const;
  std::string to_text() const;
  static CacheKey from_text(const std::string& text);
};

// `text` itself if it is short enough to show, or else "#" and its digest.
std::string make_key_part(std::string text);

// The key without its outside parts. It takes no I/O.
CacheKey own_key(const plan::Job& job);

// Calls `visit(input name, artifact)` for each input artifact that the step's component declares.
void visit_input_artifacts(const plan::Call& call,
                           const std::function<void(const std::string&, const Json&)>& visit);

// The declared parameters that have a value, as JSON.
std::string parameters_text(const plan::Call& call);

}  // namespace cogway::runner
