#include "cli/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/step_label.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

using plan::State;

constexpr Millis kFastestRedraw = 100;
constexpr Millis kIdleRedraw = 500;
constexpr size_t kMostLoops = 4;
constexpr size_t kBarWidth = 20;
constexpr size_t kLogWindow = 2048;

struct Event {
  std::string_view word;
  Color color;
  std::string detail;
};

Event event_of(const store::Step& step, bool is_old) {
  const std::string attempt = step.attempts > 1 ? std::format("attempt {}", step.attempts) : "";
  switch (step.state) {
    case State::Running:
      if (step.is_queued()) return {"pending", Color::Yellow, step.detail};
      return {is_old ? "adopted" : "started", Color::Cyan, attempt};
    case State::Pending:
      if (step.detail.starts_with("waiting ")) return {"waiting", Color::Yellow, step.detail.substr(8)};
      return {"retrying", Color::Yellow,
              std::format("in {}: {}", format_duration(std::max<Millis>(0, step.not_before - now())),
                          step.detail)};
    case State::Succeeded:
      if (is_old) return {"kept", Color::Green, ""};
      if (step.is_cached()) return {"cached", Color::Green, ""};
      return {
          "succeeded", Color::Green,
          format_duration(step.ended - step.started) + (attempt.empty() ? "" : " in all, with " + attempt)};
    case State::Failed: return {"failed", Color::Red, step.detail};
    default: return {step.state == State::Skipped ? "skipped" : "canceled", Color::Dim, step.detail};
  }
}

winsize window_size() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    size = {.ws_row = 24, .ws_col = 80};
  return size;
}

}  // namespace

void Progress::begin(const store::Run& run) {
  run_id_ = run.id;
  began_ = now();
  is_live_ = is_interactive();
  say(std::format("run {} of {}", run.short_id(), printable(run.name)));
}

void Progress::step_changed(const store::Step& step, bool is_old) {
  const auto [word, color, detail] = event_of(step, is_old);
  if (plan::is_final(step.state)) {
    active_.erase(step.id);
    ++counts_[word];
  } else if (is_live_) {
    const bool is_running = step.shown_state() == State::Running;
    active_[step.id] = {label_of(step.path, step.name), is_running ? step.attempt : "", step.detail,
                        is_running && is_old ? step.started : now()};
  }
  // The live view shows these.
  if (is_live_ && (word == "started" || word == "waiting" || word == "pending")) return;
  pending_ += std::format("{} {}{}{}\n", colored(std::format("{:9}", word), color),
                          printable(label_of(step.path, step.name)), detail.empty() ? "" : "  ",
                          printable(detail, 400));
}

void Progress::say(std::string_view message) {
  pending_.append(message).append("\n");
  flush();
}

std::optional<Millis> Progress::refresh(const engine::Engine& engine) {
  is_live_ = is_live_ && !has_hung_up();
  if (!is_live_) {
    flush();
    return std::nullopt;
  }
  if (const Millis age = now() - drawn_at_; age >= 0 && age < kFastestRedraw) return kFastestRedraw - age;
  drawn_at_ = now();
  draw(live_view(engine, window_size().ws_row));
  return kIdleRedraw;
}

void Progress::flush() {
  draw({});
}

Strings Progress::live_view(const engine::Engine& engine, size_t height) const {
  Strings view{""};
  for (const auto& [path, finished, total] : engine.loops(kMostLoops)) {
    const size_t filled = total == 0 ? kBarWidth : finished * kBarWidth / total;
    view.push_back(std::format("loop      {}  [{}{}] {}/{}", path, std::string(filled, '#'),
                               std::string(kBarWidth - filled, '.'), finished, total));
  }
  size_t running = 0;
  for (const bool wants_running : {true, false}) {
    for (const auto& [id, shown] : active_) {
      if (shown.attempt.empty() == wants_running) continue;
      if (wants_running) ++running;
      if (view.size() + 3 > height) continue;
      const Strings last = wants_running ? last_lines(home_.log(run_id_, shown.attempt), 1, kLogWindow)
                                         : Strings{shown.detail};
      view.push_back(std::format("{:9} {}  {}  {}", wants_running ? "running" : "waiting", shown.path,
                                 format_duration(now() - shown.since), join(last, "")));
    }
  }
  Strings summary{std::format("{} running", running)};
  if (active_.size() > running) summary.push_back(std::format("{} waiting", active_.size() - running));
  for (const auto& [word, count] : counts_) summary.push_back(std::format("{} {}", count, word));
  view.push_back(std::format("{}  {}", format_duration(now() - began_), join(summary, ", ")));
  return view;
}

void Progress::draw(const Strings& view) {
  std::string text = drawn_lines_ > 0 && !has_hung_up() ? std::format("\r\x1b[{}A\x1b[J", drawn_lines_) : "";
  text += std::exchange(pending_, "");
  if (!view.empty()) {
    // A line that wrapped would put the count of lines out, and wide characters make its width unknowable.
    text += "\x1b[?7l";
    for (const auto& line : view) text += printable(line, window_size().ws_col) + "\n";
    text += "\x1b[?7h";
  }
  drawn_lines_ = view.size();
  print_error(text);
}

}  // namespace cogway::cli
