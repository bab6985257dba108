#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/session.hpp"

namespace cogway::runner {

struct Change {
  std::string part;
  std::optional<std::string> before;
  std::optional<std::string> after;
  std::string sentence;
};

// Why a step ran, or did not have to.
struct Explanation {
  std::string reason;
  std::string compared_with;  // The id of the run that it was reused from, or that the changes are since.
  std::vector<Change> changes;
};

// How two steps' cache keys differ.
std::vector<Change> changes_between(const store::Step& earlier, const store::Step& step,
                                    const store::Home& home);

Explanation explain(StateStore& state, const store::Run& run, const store::Step& step);

}  // namespace cogway::runner
