#include "server/cron.hpp"

#include <ctime>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway::server {
namespace {

enum Place : size_t { kSecond, kMinute, kHour, kDay, kMonth, kWeekday };

struct Field {
  const char* name;
  int64_t first;
  int64_t last;
  std::string_view words;  // For its values from the first on, each of three letters and a space.
};

constexpr std::array<Field, 6> kFields{{{"second", 0, 59, ""},
                                        {"minute", 0, 59, ""},
                                        {"hour", 0, 23, ""},
                                        {"day", 1, 31, ""},
                                        {"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec "},
                                        {"weekday", 0, 7, "sun mon tue wed thu fri sat "}}};

int64_t value_of(const std::string& text, const Field& field) {
  const size_t word = text.size() == 3 ? field.words.find(text + " ") : std::string_view::npos;
  const int64_t value = word != std::string_view::npos ? field.first + static_cast<int64_t>(word / 4)
                                                       : parse_integer(text).value_or(-1);
  if (value < field.first || value > field.last)
    bad_input("'{}' is not a {} in a cron expression. Give one from {} to {}", excerpt(text), field.name,
              field.first, field.last);
  return value;
}

std::bitset<60> values_of(const std::string& text, const Field& field) {
  std::bitset<60> values;
  for (const auto& item : split(text, ',')) {
    const size_t slash = item.find('/');
    const std::string range = item.substr(0, slash);
    const size_t dash = range.find('-');
    const bool is_any = range == "*" || range == "?";
    const int64_t step = slash == std::string::npos ? 1 : parse_integer(item.substr(slash + 1)).value_or(0);
    const int64_t first = is_any ? field.first : value_of(range.substr(0, dash), field);
    const int64_t open_end = is_any || slash != std::string::npos ? field.last : first;
    const int64_t last = dash == std::string::npos ? open_end : value_of(range.substr(dash + 1), field);
    if (step < 1 || step > 60 || last < first)
      bad_input("'{}' is not a range of {}s. Give one such as 1-5 or */2", excerpt(item), field.name);
    for (int64_t value = first; value <= last; value += step) values.set(static_cast<size_t>(value));
  }
  return values;
}

}  // namespace

Cron::Cron(std::string_view text) {
  static const std::map<std::string, std::string> kWords{
      {"@hourly", "0 0 * * * *"},  {"@daily", "0 0 0 * * *"},   {"@midnight", "0 0 0 * * *"},
      {"@weekly", "0 0 0 * * 0"},  {"@monthly", "0 0 0 1 * *"}, {"@yearly", "0 0 0 1 1 *"},
      {"@annually", "0 0 0 1 1 *"}};
  const std::string plain = replace_all(lowercase(trim(text)), "\t", " ");
  const Strings parts = split(kWords.contains(plain) ? kWords.at(plain) : plain, ' ');
  // KFP would read five fields as starting with the second, and every other cron with the minute.
  if (parts.size() != kFields.size())
    bad_input(
        "the cron expression '{}' needs six fields: second, minute, hour, day, month, weekday. '0 30 2 * * "
        "*' is each day at 02:30 UTC",
        excerpt(text));
  for (size_t i = 0; i < parts.size(); ++i) fields_.at(i) = values_of(parts[i], kFields.at(i));
  if (fields_[kWeekday][7]) fields_[kWeekday].set(0);
  const auto is_limited = [&](Place place) {
    return !parts[place].starts_with('*') && !parts[place].starts_with('?');
  };
  takes_either_day_ = is_limited(kDay) && is_limited(kWeekday);
}

std::optional<Millis> Cron::next_after(Millis instant) const {
  constexpr time_t kMinuteLength = 60;
  constexpr time_t kHourLength = 3600;
  constexpr time_t kDayLength = 86400;
  time_t time = instant / 1000 + 1;
  // Leap days can be eight years apart.
  for (const time_t limit = time + kDayLength * 366 * 9; time < limit;) {
    tm at{};
    gmtime_r(&time, &at);
    const auto has = [&](Place place, int value) { return fields_.at(place)[static_cast<size_t>(value)]; };
    const bool is_day = takes_either_day_ ? has(kDay, at.tm_mday) || has(kWeekday, at.tm_wday)
                                          : has(kDay, at.tm_mday) && has(kWeekday, at.tm_wday);
    time_t unit = 1;
    if (!is_day || !has(kMonth, at.tm_mon + 1)) {
      unit = kDayLength;
    } else if (!has(kHour, at.tm_hour)) {
      unit = kHourLength;
    } else if (!has(kMinute, at.tm_min)) {
      unit = kMinuteLength;
    } else if (has(kSecond, at.tm_sec)) {
      return time * 1000;
    }
    time += unit - time % unit;
  }
  return std::nullopt;
}

}  // namespace cogway::server
