#pragma once

#include <string>

#include "launcher/exit.hpp"
#include "launcher/log.hpp"
#include "launcher/request.hpp"

namespace cogway::launcher {

// From this status on, it may be a container engine's own rather than the step's.
constexpr int kEngineFailed = 125;

// Watches for the causes of failure that an exit status hides. Make one before the step starts.
class Diagnosis {
 public:
  Diagnosis();

  std::string explain(int status, const Request& request, const Log& log) const;

 private:
  int64_t memory_kills_before_;
};

bool ran_out_of_space(const Exit& exit);

}  // namespace cogway::launcher
