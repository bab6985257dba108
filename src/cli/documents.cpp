#include "cli/documents.hpp"

#include "cli/terminal.hpp"
#include "report/documents.hpp"
#include "report/results.hpp"
#include "store/retained_files.hpp"

namespace cogway::cli {
namespace {

constexpr size_t kPrintedAtOnce = 65536;
constexpr size_t kMaxListedDirectories = 10;

}  // namespace

void print_run_document(runner::StateStore& state, const store::Run& run, bool with_metrics) {
  metrics::Library library;
  std::string text = dump(report::run_summary(state.home, run));
  text.back() = ',';
  text += "\"steps\":[";
  const store::RetainedFiles retained(state.home, run.id);
  std::string_view separator = "\n";
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    Json summary = report::step_summary(step);
    const Json values = with_metrics ? report::Results(state, run, step, library).values : Json();
    if (!values.empty()) summary["metrics"] = values;
    if (const Strings files = retained.find(step.attempt); !files.empty()) summary["files"] = files;
    text.append(std::exchange(separator, ",\n")).append(dump(summary));
    if (text.size() < kPrintedAtOnce) return;
    print(text);
    text.clear();
  });
  print(text + "]}\n");
}

std::string describe_retained_files(runner::StateStore& state, const store::Run& run) {
  const store::RetainedFiles retained(state.home, run.id);
  if (retained.is_empty()) return "";
  Strings lines;
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    for (const auto& attempt : store::attempts_of(state.database, step.id)) {
      for (const auto& directory : retained.find(attempt.token)) {
        lines.push_back(std::format("files of {}{}: {}\n", printable(step.path),
                                    step.attempts > 1 ? std::format(", attempt {}", attempt.number) : "",
                                    directory));
      }
    }
  });
  if (lines.size() > kMaxListedDirectories)
    return std::format("files that steps wrote: {}\n", store::get_retained_files_root(state.home, run.id));
  return join(lines, "");
}

Json findings_document(const Findings& findings) {
  Json list = Json::array();
  for (const auto& [severity, blame, step, message] : findings.all()) {
    list.push_back({{"severity", name_of(severity)},
                    {"kind", name_of(blame)},
                    {"step", step.empty() ? Json() : Json(step)},
                    {"message", message}});
  }
  return {{"steps", Json::array()}, {"findings", std::move(list)}};
}

}  // namespace cogway::cli
