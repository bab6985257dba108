#pragma once

#include <string>

#include "base/json.hpp"
#include "base/units.hpp"

namespace cogway::launcher {

enum class Ending {
  Succeeded,
  Failed,
  Canceled,
  Interrupted,   // By the machine rather than the program: preemption, a reboot, a lost launcher.
  NeverStarted,  // Cogway died between recording the attempt and starting it.
  Unplaced,      // Its target could not start it, and would not another time.
};

std::string_view name_of(Ending ending);

// How an attempt ended.
struct Exit {
  Ending ending = Ending::Failed;
  std::string detail;
  Json outputs = Json::object();
  Millis ended = 0;
  bool has_no_checkpoint = false;  // Only a launcher on a cluster says so.
  bool is_suspect = false;  // An interruption that the step may have brought on itself, and then would again.
  Json accesses;            // A serialized observation::AccessList; null if none was recorded.
};

// One line that carries its own checksum, so that a torn one is never believed.
std::string encode(const Exit& exit);
std::optional<Exit> decode_exit(std::string_view line);

}  // namespace cogway::launcher
