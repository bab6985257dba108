#include "base/units.hpp"

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <ctime>
#include <span>

#include "base/format.hpp"
#include "base/text.hpp"

namespace cogway {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

constexpr std::array<Unit, 7> kTimeUnits{
    {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}, {"w", 6048e5}}};
constexpr std::array<Unit, 13> kQuantityUnits{{{"", 1},
                                               {"m", 1e-3},
                                               {"k", 1e3},
                                               {"K", 1e3},
                                               {"M", 1e6},
                                               {"G", 1e9},
                                               {"T", 1e12},
                                               {"P", 1e15},
                                               {"Ki", 0x1p10},
                                               {"Mi", 0x1p20},
                                               {"Gi", 0x1p30},
                                               {"Ti", 0x1p40},
                                               {"Pi", 0x1p50}}};

std::optional<double> parse_with_unit(std::string_view text, std::span<const Unit> units, double most) {
  text = trim(text);
  const size_t digits_end = text.find_last_of("0123456789.") + 1;
  const auto number = parse_double(text.substr(0, digits_end));
  if (!number || *number < 0) return std::nullopt;
  for (const auto& [suffix, factor] : units) {
    if (trim(text.substr(digits_end)) == suffix && *number * factor <= most) return *number * factor;
  }
  return std::nullopt;
}

std::string format_instant(Millis instant, const char* format, tm* (*convert)(const time_t*, tm*)) {
  const time_t seconds = instant / 1000;
  tm fields{};
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), format, convert(&seconds, &fields))};
}

// Unlike std::chrono::steady_clock, it also advances while the machine is suspended.
Millis get_boot_time() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace

Millis get_wall_time() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

Millis get_clock_offset() {
  static const Millis offset = [] {
    const char* inherited = getenv(kClockOffsetVariable);
    return parse_integer(inherited == nullptr ? "" : inherited).value_or(get_wall_time() - get_boot_time());
  }();
  return offset;
}

Millis now() {
  return get_clock_offset() + get_boot_time();
}

std::string utc_timestamp(Millis instant) {
  return format_instant(instant, "%Y-%m-%dT%H:%M:%SZ", gmtime_r);
}

std::optional<Millis> parse_timestamp(const std::string& text) {
  tm time{};
  tm zone{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest != nullptr && *rest == '.') rest += 1 + strspn(rest + 1, "0123456789");
  if (rest != nullptr && *rest != '\0') rest = strptime(rest, "%z", &zone);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  return (timegm(&time) - zone.tm_gmtoff) * 1000;
}

std::string local_timestamp(Millis instant) {
  return format_instant(instant, "%Y-%m-%d %H:%M:%S", localtime_r);
}

std::optional<Millis> parse_duration(std::string_view text) {
  const auto duration = parse_with_unit(lowercase(text), kTimeUnits, 1e14);
  return duration ? std::optional<Millis>(std::llround(*duration)) : std::nullopt;
}

std::string format_duration(Millis duration) {
  const int64_t seconds = duration / 1000;
  if (seconds < 1) return std::format("{}ms", duration);
  if (seconds < 60) return std::format("{:.1f}s", static_cast<double>(duration) / 1000);
  if (seconds < 3600) return std::format("{}m{:02}s", seconds / 60, seconds % 60);
  if (seconds < 86400) return std::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  return std::format("{}d{:02}h", seconds / 86400, seconds / 3600 % 24);
}

std::optional<double> parse_quantity(std::string_view text) {
  text = trim(text);
  if (text.ends_with('B')) text.remove_suffix(1);
  return parse_with_unit(text, kQuantityUnits, 4e15);
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1000) return std::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTP";
  for (; amount >= 1000 && prefixes.size() > 1; prefixes.remove_prefix(1)) amount /= 1000;
  return std::format("{:.1f} {}B", amount, prefixes.front());
}

}  // namespace cogway
