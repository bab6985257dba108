#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cogway {

// Milliseconds: a length of time, or an instant counted from the Unix epoch.
using Millis = int64_t;

// The wall clock as it was when this process started, advanced by a monotonic clock. So a change of the
// system's time affects no timeout or duration.
Millis now();
// For comparisons with calendars, file times and other machines.
Millis get_wall_time();
// What a child process needs in kClockOffsetVariable for its now() to agree with this one's.
Millis get_clock_offset();
constexpr const char* kClockOffsetVariable = "COGWAY_CLOCK_OFFSET";

std::string utc_timestamp(Millis instant);
// RFC 3339, to the second. Without a zone it is UTC.
std::optional<Millis> parse_timestamp(const std::string& text);
std::string local_timestamp(Millis instant);

// "90", "1.5s", "10m", "2h", "30d" or "1w". A bare number is seconds.
std::optional<Millis> parse_duration(std::string_view text);
std::string format_duration(Millis duration);

// A Kubernetes quantity: "500m", "15G", "256Mi". "GB" and "GiB" are taken too.
std::optional<double> parse_quantity(std::string_view text);
std::string format_bytes(int64_t bytes);

}  // namespace cogway
