#include "base/error.hpp"

#include <cerrno>
#include <system_error>

namespace cogway {

void system_failure(std::string_view action, std::string_view subject) {
  const int code = errno;
  const bool full = code == ENOSPC || code == EDQUOT;
  bad_environment("cannot {} {}: {}{}", action, subject, std::generic_category().message(code),
                  full ? ". Free some space; `cogway gc` removes old runs" : "");
}

void Findings::add(Finding finding) {
  if (is_full() || !messages_.insert(finding.message).second) return;
  if (finding.severity == Severity::Error) ++errors_;
  findings_.push_back(std::move(finding));
}

void Findings::error(const Error& error, std::string step) {
  add({Severity::Error, error.blame(), std::move(step), error.what()});
}

std::string Findings::errors_text() const {
  std::string text;
  for (const auto& finding : findings_) {
    if (finding.severity == Severity::Error)
      text +=
          (text.empty() ? "" : "\n") + (finding.step.empty() ? "" : finding.step + ": ") + finding.message;
  }
  return text;
}

void Findings::warn(Blame blame, std::string step, std::string message) {
  add({Severity::Warning, blame, std::move(step), std::move(message)});
}

void Findings::note(Blame blame, std::string step, std::string message) {
  add({Severity::Note, blame, std::move(step), std::move(message)});
}

std::string_view name_of(Severity severity) {
  if (severity == Severity::Error) return "error";
  return severity == Severity::Warning ? "warning" : "note";
}

std::string_view name_of(Blame blame) {
  return blame == Blame::Input ? "input" : "environment";
}

}  // namespace cogway
