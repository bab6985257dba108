#include "runner/doctor.hpp"

#include "base/hash.hpp"
#include "runner/configuration.hpp"
#include "runner/orders.hpp"
#include "runner/root.hpp"
#include "targets/local/machine.hpp"
#include "targets/router.hpp"

namespace cogway::runner {
namespace {

std::string examine_target(const targets::Surroundings& around, const targets::Settings& settings,
                           Findings& findings) {
  findings.attempt("", [&] {
    inspect_root(settings.root);
    try_root(settings.root, around.facts.id);
  });
  for (const auto& entry : settings.secrets)
    findings.attempt("", [&] { entry.second.require("the secret " + entry.first); });
  if (settings.kind != targets::Kind::Local)
    return targets::make_elsewhere(around, settings)->examine(findings);
  const engine::Capacity machine = targets::local::measure_machine(settings);
  return std::format("{}, {}", plan::Resources{machine.millicpus, machine.memory}.describe(),
                     machine.describe_gpus());
}

}  // namespace

Examination examine(StateStore& state, const Json& settings, const LineHandler& say, Findings& findings) {
  const Origin origin = Origin::here(settings);
  // A fault in the settings is no reason to say nothing of the machine.
  targets::Settings own;
  findings.attempt("", [&] { own = load_settings(state.home, origin.folder, origin.options); });
  std::vector<const targets::Settings*> all{&own};
  for (const auto& other : own.others) all.push_back(other.second.get());

  const plan::Plan no_plan;
  const formats::Source no_source;
  const plan::RunFacts facts{.id = as_uuid(random_hex(32)),
                             .root = state.home.shared_root(),
                             .workspace = state.home.workspace("doctor")};
  const targets::Surroundings around{state.home, no_plan, facts, {}, say, no_source};
  std::vector<TargetReport> reports;
  for (const targets::Settings* target : all) {
    Findings found;
    const std::string root = !target->far_root.empty()  ? target->far_root
                             : target->root_uri.empty() ? target->root
                                                        : target->root_uri;
    reports.push_back({target->name, examine_target(around, *target, found), root, !found.has_errors()});
    for (Finding finding : found.all()) {
      finding.message.insert(0, target->name + ": ");
      findings.add(std::move(finding));
    }
  }
  const targets::Settings& local = own.kind == targets::Kind::Local ? own : *own.others.at("local");
  return {examine_equipment(state.home, local), std::move(reports)};
}

}  // namespace cogway::runner
