#include <set>

// The commands that put runs side by side, or into a file.
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "report/comparison.hpp"
#include "report/documents.hpp"
#include "report/report.hpp"

namespace cogway::cli {
namespace {

// Values are shortened only if that leaves them as different as they are.
Strings cells_of(const Json& row) {
  Strings whole{"  " + text_of(row["name"])};
  Strings shortened = whole;
  for (const Json& value : row["values"]) {
    whole.push_back(value.is_null() ? "-" : text_of(value));
    shortened.push_back(value.is_null() ? "-" : excerpt(report::short_text(value), 40));
  }
  const auto kinds_in = [](const Strings& cells) { return std::set(cells.begin(), cells.end()).size(); };
  return kinds_in(shortened) < kinds_in(whole) ? whole : shortened;
}

std::string describe(const Json& comparison) {
  std::vector<Strings> rows{{"run"}, {"pipeline"}, {"state"}, {"time"}};
  for (const Json& run : comparison["runs"]) {
    rows[0].push_back(text_of(run["run_id"]).substr(0, 8));
    rows[1].push_back(run["name"]);
    rows[2].push_back(run["abandoned"] == true ? "ABANDONED" : run["state"]);
    rows[3].push_back(format_duration(std::llround(run["seconds"].get<double>() * 1000)));
  }
  for (const std::string part : {"parameters", "results", "steps"}) {
    rows.emplace_back();
    rows.push_back({comparison[part].empty() ? "the same " + part : part});
    for (const Json& row : comparison[part]) {
      rows.push_back(cells_of(row));
      Strings changes;
      for (const Json& change : member(row, "changes")) {
        const std::string& run = rows[0].at(change["run"].get<size_t>() + 1);
        changes.push_back((comparison["runs"].size() > 2 ? run + ": " : "") + text_of(change["message"]));
      }
      rows.back().push_back(join(changes, "; "));
    }
  }
  return table(rows);
}

}  // namespace

int compare(runner::StateStore& state, const Arguments& arguments) {
  metrics::Library library;
  const Json comparison = report::compare(state, arguments.runs, library);
  arguments.as_json ? print_json(comparison) : print(describe(comparison));
  return kSucceeded;
}

int write_report(runner::StateStore& state, const Arguments& arguments) {
  const std::string& file = arguments.output;
  std::string format = arguments.as_json ? "json" : arguments.format;
  if (format.empty()) {
    const std::string ending = lowercase(fs::path(file).extension().native());
    if (ending == ".html" || ending == ".htm") format = "html";
    if (ending == ".md" || file.empty()) format = "markdown";
    if (format.empty())
      bad_input("-o {}: end the name in .html or .md, or give --format html|markdown", excerpt(file, 200));
  }
  const Json gathered = report::gather(state, store::find_run(state.database, arguments.run));
  const std::string text = format == "html"   ? report::as_html(gathered)
                           : format == "json" ? dump(gathered) + "\n"
                                              : report::as_markdown(gathered);
  if (file.empty()) {
    print(text);
    return kSucceeded;
  }
  write_file(file, text);
  print_error(std::format("wrote {} ({})\n", printable(file), format_bytes(std::ssize(text))));
  return kSucceeded;
}

}  // namespace cogway::cli
