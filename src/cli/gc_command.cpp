#include "cli/commands.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

constexpr Millis kDefaultAge = Millis{30} * 24 * 3600 * 1000;

}  // namespace

int gc(runner::StateStore& state, const Arguments& arguments) {
  runner::GarbageRules rules = arguments.garbage;
  if (!rules.older_than && !rules.max_bytes && !rules.all_environments) rules.older_than = kDefaultAge;
  const runner::GarbageReport report = runner::collect_garbage(state, rules);
  state.home.keep_ballast();

  int64_t freed = 0;
  Json list = Json::array();
  std::vector<Strings> rows;
  for (const auto& [kind, id, name, bytes] : report.removals) {
    freed += bytes;
    list.push_back({{"kind", kind}, {"id", id}, {"name", name}, {"bytes", bytes}});
    rows.push_back(
        {rules.is_dry_run ? "would remove" : "removed", kind, id.substr(0, 8), format_bytes(bytes), name});
  }
  for (const auto& note : report.notes) print_error("note: " + note + "\n");
  if (arguments.as_json) {
    print_json({{"dry_run", rules.is_dry_run},
                {"removed", std::move(list)},
                {"freed_bytes", freed},
                {"kept_bytes", report.kept_bytes}});
  } else {
    print(table(rows) + std::format("{} {}; runs keep {}\n", rules.is_dry_run ? "would free" : "freed",
                                    format_bytes(freed), format_bytes(report.kept_bytes)));
  }
  return kSucceeded;
}

}  // namespace cogway::cli
