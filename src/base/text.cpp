#include "base/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/format.hpp"

namespace cogway {
namespace {

constexpr size_t kLongestComparedName = 80;
constexpr size_t kMostComparedNames = 5000;
constexpr size_t kMostListedNames = 12;
constexpr size_t kLongestFileName = 100;

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

Strings split(std::string_view text, char separator) {
  Strings parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string joined;
  for (const auto& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  return parse_number<int64_t>(text);
}

std::optional<double> parse_double(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string excerpt(std::string_view text, size_t limit) {
  size_t end = std::min(limit, text.size());
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 sequence.
  std::string line(text.substr(0, end));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return end < text.size() ? line + "..." : line;
}

std::string file_name_for(std::string_view name) {
  std::string safe(name.substr(0, kLongestFileName));
  std::ranges::replace_if(safe, [](char c) { return !is_plain(c); }, '_');
  if (safe.empty() || safe.front() == '.') safe.insert(0, "_");
  // Two names must not share a file.
  if (safe != name) safe += std::format("-{:08x}", std::hash<std::string_view>()(name) & 0xFFFFFFFFU);
  return safe;
}

std::string shell_quote(std::string_view word) {
  const auto needs_no_quotes = [](char c) { return is_plain(c) || contains("/:=,@+", {&c, 1}); };
  if (!word.empty() && std::ranges::all_of(word, needs_no_quotes)) return std::string(word);
  return "'" + replace_all(word, "'", "'\\''") + "'";
}

std::string counted(size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggest(std::string_view name, const Strings& valid) {
  if (valid.empty()) return "There are none";
  const std::string wanted = lowercase(name.substr(0, kLongestComparedName));
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, wanted.size() / 3) + 1;
  for (size_t i = 0; i < std::min(valid.size(), kMostComparedNames); ++i) {
    const size_t distance = edit_distance(wanted, lowercase(valid[i].substr(0, kLongestComparedName)));
    if (distance < least) {
      least = distance;
      nearest = &valid[i];
    }
  }
  if (nearest != nullptr) return std::format("Did you mean '{}'?", excerpt(*nearest, 200));
  Strings listed;
  for (size_t i = 0; i < std::min(valid.size(), kMostListedNames); ++i) listed.push_back(excerpt(valid[i]));
  return "Choose from: " + join(listed, ", ") + (valid.size() > listed.size() ? ", ..." : "");
}

}  // namespace cogway
