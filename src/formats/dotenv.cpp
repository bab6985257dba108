#include "formats/dotenv.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/process.hpp"

namespace cogway::formats {
namespace {

class DotenvReader {
 public:
  DotenvReader(const std::string& path, std::string_view text) : path_(path), text_(text), rest_(text) {}

  Environment read() {
    consume(rest_, "\xEF\xBB\xBF");
    if (contains(rest_, {"\0", 1})) bad_input("{}: is not UTF-8 text. Save it as that", path_);
    for (skip(" \t\n"); !rest_.empty(); skip(" \t\n")) {
      if (rest_.starts_with('#')) {
        take_until("\n");
      } else {
        read_entry();
      }
    }
    return std::move(variables_);
  }

 private:
  void read_entry() {
    if (!consume(rest_, "export ")) consume(rest_, "export\t");
    const std::string name(trim(take_until("=\n")));
    const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, is_in_name) || !consume(rest_, "="))
      fail("the line is not of the form NAME=VALUE");
    const bool is_spaced = rest_.starts_with(' ');
    skip(" \t");
    std::string value;
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      value = take_quoted();
      if (const std::string_view after = trim(take_until("\n")); !after.empty() && !after.starts_with('#'))
        fail("text follows the closing quote. Put it inside");
    } else {
      const std::string line = (is_spaced ? " " : "") + std::string(take_until("\n"));
      value = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    }
    variables_[name] = interpolated(value);
  }

  std::string take_quoted() {
    const char quote = rest_.front();
    std::string value;
    for (size_t at = 1; at < rest_.size(); ++at) {
      if (rest_[at] == quote) {
        rest_.remove_prefix(at + 1);
        return value;
      }
      const std::string_view escapes = quote == '"' ? "\\\"'nrt" : "\\'";
      const size_t escape =
          rest_[at] == '\\' && at + 1 < rest_.size() ? escapes.find(rest_[at + 1]) : std::string_view::npos;
      value += escape == std::string_view::npos ? rest_[at] : (quote == '"' ? "\\\"'\n\r\t" : "\\'")[escape];
      if (escape != std::string_view::npos) ++at;
    }
    fail("the quote is never closed");
  }

  // ${NAME} and ${NAME:-default}: an earlier line's, or the caller's.
  std::string interpolated(std::string_view text) const {
    std::string value;
    for (size_t start = 0, end = 0; (start = text.find("${")) != std::string_view::npos &&
                                    (end = text.find('}', start)) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
      const std::string_view inner = text.substr(start + 2, end - start - 2);
      const std::string name(inner.substr(0, inner.find(":-")));
      const std::string known = variables_.contains(name) ? variables_.at(name) : caller_variable(name);
      value.append(text.substr(0, start))
          .append(known.empty() && name.size() < inner.size() ? inner.substr(name.size() + 2) : known);
      if (value.size() > kLongestValue) fail("the value grows past the limit of 128 KiB");
    }
    return value.append(text);
  }

  void skip(std::string_view characters) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(characters), rest_.size()));
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    bad_input("{}:{}: {}", path_, std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n') + 1,
              cause);
  }

  static constexpr size_t kLongestValue = size_t{128} << 10;

  const std::string& path_;
  std::string_view text_;
  std::string_view rest_;
  Environment variables_;
};

}  // namespace

std::map<std::string, std::string> parse_dotenv(const Source& source) {
  return DotenvReader(source.name, replace_all(replace_all(source.text, "\r\n", "\n"), "\r", "\n")).read();
}

}  // namespace cogway::formats
