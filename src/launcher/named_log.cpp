#include "launcher/named_log.hpp"

namespace cogway::launcher {
namespace {

constexpr size_t kLongestLine = 65536;

}  // namespace

void NamedLog::write(std::string_view output, bool is_last) {
  if (prefix_.empty()) {
    log_.write(output);
    return;
  }
  std::string lines;
  const auto end_line = [&] {
    lines.append(prefix_).append(line_) += '\n';
    line_.clear();
  };
  for (const char c : mask_.pass(output, is_last)) {
    // Progress bars of several processes cannot share a line, so each state gets its own.
    const bool is_break = c == '\n' || c == '\r';
    if (!is_break) line_ += c;
    if ((is_break && !line_.empty()) || line_.size() == kLongestLine) end_line();
  }
  if (is_last && !line_.empty()) end_line();
  log_.write(lines);
}

}  // namespace cogway::launcher
