#include "cli/terminal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/process.hpp"

namespace cogway::cli {
namespace {

std::atomic<bool> is_hung_up = false;
std::vector<int> terminal_streams;  // Found beforehand, since isatty() fails after a hangup.
std::string hangup_log;

void leave_closed_terminal() {
  if (!is_hung_up || terminal_streams.empty()) return;
  const Fd null_device = try_open("/dev/null", O_RDWR);
  const Fd log = try_open(hangup_log, O_WRONLY | O_CREAT | O_APPEND);
  for (const int stream : terminal_streams)
    dup2(stream == STDERR_FILENO && log ? log.get() : null_device.get(), stream);
  if (log) terminal_streams.clear();
}

}  // namespace

void survive_hangup() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (isatty(stream) != 0) terminal_streams.push_back(stream);
  }
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { is_hung_up = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGHUP, &action, nullptr);
}

void set_hangup_log(std::string path) {
  hangup_log = std::move(path);
}

bool has_hung_up() {
  return is_hung_up;
}

void print(std::string_view text) {
  leave_closed_terminal();
  std::ignore = write_all(STDOUT_FILENO, text);
}

void print_error(std::string_view text) {
  leave_closed_terminal();
  std::ignore = write_all(STDERR_FILENO, text);
}

void print_json(const Json& document) {
  print(dump(document, isatty(STDOUT_FILENO) != 0 ? 2 : -1) + "\n");
}

bool is_interactive() {
  return isatty(STDERR_FILENO) != 0 && caller_variable("TERM") != "dumb";
}

std::string colored(std::string_view text, Color color) {
  static const bool has_color = is_interactive() && caller_variable("NO_COLOR").empty();
  return has_color && !is_hung_up ? std::format("\x1b[{}m{}\x1b[0m", static_cast<int>(color), text)
                                  : std::string(text);
}

std::string printable(std::string_view text, size_t width) {
  std::string line;
  for (size_t columns = 0; !text.empty(); text.remove_prefix(1)) {
    if (consume(text, "\x1b[")) {
      const auto* end = std::ranges::find_if(text, [](char c) { return c >= '@' && c <= '~'; });
      if (end == text.end()) break;
      text = {end, text.end()};
      continue;
    }
    const auto byte = static_cast<unsigned char>(text.front());
    if ((byte & 0xC0) != 0x80 && ++columns > width) break;
    line += byte < ' ' || byte == 0x7F ? ' ' : text.front();
  }
  return line;
}

std::string table(const std::vector<Strings>& rows) {
  // One very long cell must not push every other row's columns aside.
  constexpr size_t kWidestColumn = 70;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += std::format("{:{}}  ", printable(row[i]), std::max<size_t>(widths[i], 1));
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

void print_findings(const Findings& findings) {
  for (const auto severity : {Severity::Note, Severity::Warning, Severity::Error}) {
    const Color color = severity == Severity::Error     ? Color::Red
                        : severity == Severity::Warning ? Color::Yellow
                                                        : Color::Dim;
    for (const auto& finding : findings.all()) {
      if (finding.severity != severity) continue;
      const std::string step = finding.step.empty() ? "" : std::format(" [{}]", printable(finding.step));
      print_error(std::format("{}{}: {}\n", colored(name_of(severity), color), step, finding.message));
    }
  }
  if (findings.is_full()) print_error("there may be more errors; fix these first\n");
}

}  // namespace cogway::cli
