#include "cli/commands.hpp"
#include "cli/documents.hpp"
#include "cli/terminal.hpp"
#include "runner/doctor.hpp"

namespace cogway::cli {

int doctor(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  Findings findings;
  const auto say = [](std::string_view message) { print_error(printable(message) + "\n"); };
  const runner::Examination examination =
      runner::examine(state, arguments.submission.settings, say, findings);
  Json document{{"findings", findings_document(findings)["findings"]}};

  std::vector<Strings> machine{{"MACHINE", "STATE", "DETAIL"}};
  for (const auto& [name, purpose, found, fix] : examination.machine) {
    const bool is_ready = !found.empty();
    document["machine"].push_back(
        {{"name", name}, {"ready", is_ready}, {"for", purpose}, {"has", found}, {"fix", fix}});
    machine.push_back({name, is_ready ? "ready" : "lacking", is_ready ? found : "for " + purpose});
    if (!is_ready) machine.push_back({"", "", fix});
  }
  std::vector<Strings> targets{{"TARGET", "STATE", "HAS", "ROOT"}};
  for (const auto& [name, offer, root, is_well] : examination.targets) {
    document["targets"].push_back({{"name", name}, {"ready", is_well}, {"has", offer}, {"root", root}});
    targets.push_back({name, is_well ? "ready" : "not ready", offer, root});
  }
  arguments.as_json ? print_json(document) : print(table(machine) + "\n" + table(targets));
  print_findings(findings);
  // No pipeline needs all of the equipment, so lacking some is no failure.
  return findings.has_errors() ? kRefused : kSucceeded;
}

}  // namespace cogway::cli
