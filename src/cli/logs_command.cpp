#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <set>

#include "cli/commands.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

constexpr useconds_t kFollowMicros = 100'000;

// Prints logs piece by piece, so that one of any size takes no more memory than a short one.
class LogPrinter {
 public:
  LogPrinter(runner::StateStore& state, store::Run run, const Arguments& arguments)
      : state_(state), run_(std::move(run)), arguments_(arguments) {}

  void print_all() {
    if (arguments_.as_json) print(std::format(R"({{"run_id":"{}","logs":[)", run_.id));
    for (bool is_live = true; is_live;) {
      // Asked first, so that the pass that finds the run over has seen all of its output.
      is_live = arguments_.follow && state_.home.is_driven(run_.id);
      is_live = pass() || (is_live && !has_named_step_ended_);
      if (is_live) usleep(kFollowMicros);
    }
    if (arguments_.as_json) print(current_.empty() ? "]}\n" : "\"}]}\n");
  }

  bool has_matched() const { return has_matched_; }

 private:
  // Returns whether a step that is being followed still runs.
  bool pass() {
    bool is_running = false;
    std::vector<store::Step> steps;
    store::visit_steps(state_.database, run_.number, [&](const store::Step& step) {
      if (!finished_.contains(step.id) && (arguments_.step.empty() || is_called(step, arguments_.step)))
        steps.push_back(step);
    });
    has_headings_ = has_headings_ || arguments_.step.empty() || steps.size() > 1;
    for (const auto& step : steps) {
      has_matched_ = true;
      const store::Step origin = step.is_cached() ? store::step_with_id(state_.database, step.source) : step;
      const std::string run_id =
          step.is_cached() ? store::run_numbered(state_.database, origin.run).id : run_.id;
      is_running = is_running || (arguments_.follow && is_locked(state_.home.record(run_id, origin.attempt)));
      for (const auto& attempt : store::attempts_of(state_.database, origin.id)) {
        if (arguments_.attempt == 0 || arguments_.attempt == attempt.number)
          copy(state_.home.log(run_id, attempt.token), step, attempt.number);
      }
      if (!plan::is_final(step.state)) continue;
      finished_.insert(step.id);
      has_named_step_ended_ = has_named_step_ended_ || step.path == arguments_.step;
    }
    return is_running;
  }

  void copy(const std::string& path, const store::Step& step, int64_t attempt) {
    const Fd file = try_open(path, O_RDONLY);
    std::array<char, 65536> buffer;
    off_t& offset = offsets_[path];
    for (ssize_t count = 0; file && (count = pread(file.get(), buffer.data(), buffer.size(), offset)) > 0;
         offset += count) {
      if (current_ != path) introduce(step, attempt);
      current_ = path;
      std::string_view piece(buffer.data(), static_cast<size_t>(count));
      at_line_start_ = piece.ends_with('\n');
      if (!arguments_.as_json) {
        print(piece);
        continue;
      }
      // A full buffer may end inside a character, which then goes to the next piece.
      for (int back = 0; piece.size() + static_cast<size_t>(back) == buffer.size() && back < 4 &&
                         (piece.back() & 0x80) != 0;
           ++back) {
        const bool is_first_byte = (piece.back() & 0x40) != 0;
        piece.remove_suffix(1);
        --count;
        if (is_first_byte) break;
      }
      const std::string quoted = dump(piece);
      print(std::string_view(quoted).substr(1, quoted.size() - 2));
    }
  }

  void introduce(const store::Step& step, int64_t attempt) {
    if (arguments_.as_json) {
      print(std::format(R"({}{{"path":{},"attempt":{},"text":")", current_.empty() ? "" : "\"},",
                        dump(step.path), attempt));
    } else if (has_headings_ || (attempt > 1 && arguments_.attempt == 0)) {
      print(std::format("{}==> {}{}{} <==\n", at_line_start_ ? "" : "\n", printable(step.path),
                        attempt > 1 ? std::format(", attempt {}", attempt) : "",
                        step.is_cached() ? " (cached)" : ""));
    }
  }

  runner::StateStore& state_;
  store::Run run_;
  const Arguments& arguments_;
  std::map<std::string, off_t> offsets_;
  std::set<int64_t> finished_;
  std::string current_;
  bool at_line_start_ = true;
  bool has_headings_ = false;
  bool has_matched_ = false;
  bool has_named_step_ended_ = false;
};

void require_attempt(runner::StateStore& state, const store::Run& run, const Arguments& arguments) {
  int64_t most = 0;
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    if (!arguments.step.empty() && !is_called(step, arguments.step)) return;
    most =
        std::max(most, (step.is_cached() ? store::step_with_id(state.database, step.source) : step).attempts);
  });
  if (arguments.attempt <= most) return;
  bad_input("--attempt {}: {} had at most {}", arguments.attempt,
            arguments.step.empty() ? "each step" : printable(arguments.step),
            counted(static_cast<size_t>(most), "attempt"));
}

}  // namespace

int logs(runner::StateStore& state, const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_DFL);  // For `cogway logs -f | head`.
  const store::Run run = store::find_run(state.database, arguments.run);
  const bool may_come_later = arguments.follow && state.home.is_driven(run.id);
  bool has_step = arguments.step.empty() || may_come_later;
  if (!has_step) {
    store::visit_steps(state.database, run.number, [&](const store::Step& step) {
      has_step = has_step || is_called(step, arguments.step);
    });
  }
  if (!has_step) find_step(state, run, arguments.step);
  if (arguments.attempt > 0 && !may_come_later) require_attempt(state, run, arguments);
  LogPrinter printer(state, run, arguments);
  printer.print_all();
  if (!printer.has_matched() && !arguments.step.empty() && !arguments.as_json)
    find_step(state, run, arguments.step);
  return kSucceeded;
}

}  // namespace cogway::cli
