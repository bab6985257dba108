#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace cogway::server {

// "SECOND MINUTE HOUR DAY MONTH WEEKDAY" in UTC, as KFP takes it, or a word such as @daily.
class Cron {
 public:
  explicit Cron(std::string_view text);

  // Nothing for a date that never comes.
  std::optional<Millis> next_after(Millis instant) const;

 private:
  std::array<std::bitset<60>, 6> fields_;
  bool takes_either_day_ = false;
};

}  // namespace cogway::server
