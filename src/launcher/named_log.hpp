#pragma once

#include "launcher/log.hpp"

namespace cogway::launcher {

// One process's way into a log that it may share. With a name, its lines stay whole and carry that name.
class NamedLog {
 public:
  NamedLog(Log& log, const std::string& name, const Strings& secrets)
      : log_(log),
        prefix_(name.empty() ? "" : "[" + name + "] "),
        mask_(name.empty() ? Strings() : secrets) {}

  void write(std::string_view output, bool is_last = false);

 private:
  Log& log_;
  std::string prefix_;
  Mask mask_;  // The log's own could not see a secret that other lines have come between.
  std::string line_;
};

}  // namespace cogway::launcher
