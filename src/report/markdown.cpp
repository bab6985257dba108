#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "report/documents.hpp"
#include "report/report.hpp"

namespace cogway::report {
namespace {

constexpr size_t kWidestCell = 300;
constexpr size_t kMostRows = 200;
constexpr size_t kMostDrawnTasks = 100;
constexpr size_t kSparkWidth = 32;

// The places in a step's row; see outline.hpp.
enum Column : size_t { kPath = 1, kState, kIsCached, kStarted, kEnded, kDetail, kAttempts };

// Users' text must never become a link, an image, a tag or a new cell.
std::string plain(std::string_view text) {
  std::string escaped;
  for (const char c : excerpt(text, kWidestCell)) {
    if (contains("\\`*_[]<>|~&$!#@", {&c, 1})) escaped += '\\';
    escaped += c;
  }
  return replace_all(replace_all(escaped, "://", "\\://"), "www.", "www\\.");
}

std::string table(const std::vector<Strings>& rows) {
  std::string text;
  for (size_t i = 0; i < std::min(rows.size(), kMostRows + 1); ++i) {
    for (const auto& cell : rows[i]) text += "| " + plain(cell) + " ";
    text += "|\n";
    if (i == 0) text += "| " + join(Strings(rows[0].size(), "---"), " | ") + " |\n";
  }
  if (rows.size() > kMostRows + 1) text += std::format("\nAnd {} more.\n", rows.size() - kMostRows - 1);
  return text;
}

std::string section(std::string_view title, const std::vector<Strings>& rows) {
  return rows.size() < 2 ? "" : std::format("\n## {}\n\n{}", title, table(rows));
}

std::vector<Strings> rows_of(const Json& values) {
  std::vector<Strings> rows{{"Name", "Value"}};
  for (const auto& [name, value] : values.items())
    rows.push_back({name, text_of(member(value, "uri").is_string() ? value["uri"] : value)});
  return rows;
}

std::string mermaid_text(std::string_view text) {
  std::string escaped;
  for (const unsigned char c : excerpt(text)) {
    const bool is_safe = c >= 0x80 || std::isalnum(c) != 0 || c == ' ' || c == '-' || c == '.';
    escaped += is_safe ? std::string(1, static_cast<char>(c)) : std::format("#{};", int{c});
  }
  return escaped;
}

// Returns false if there are too many tasks to draw.
bool draw(const Json& graphs, const Json& tasks, size_t& drawn, std::string& text) {
  const size_t first = std::exchange(drawn, drawn + tasks.size());
  if (drawn > kMostDrawnTasks) return false;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Json& task = tasks[i];
    const char* kind = task.contains("loops") ? "for each: " : task.contains("conditional") ? "if: " : "";
    const std::string node = std::format("t{}[\"{}{}\"]\n", first + i, kind,
                                         mermaid_text(task.value("label", text_of(task["name"]))));
    if (!task.contains("graph") || task.contains("recurs")) {
      text += node;
      continue;
    }
    text += "subgraph " + node;
    if (!draw(graphs, graphs[task["graph"].get<size_t>()], drawn, text)) return false;
    text += "end\n";
  }
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const size_t need : tasks[i]["needs"]) text += std::format("t{} --> t{}\n", first + need, first + i);
  }
  return true;
}

std::string graph_of(const Json& graphs) {
  size_t drawn = 0;
  std::string text;
  if (graphs.empty()) return "";
  return "\n## Graph\n\n" + (draw(graphs, graphs[0], drawn, text)
                                 ? "```mermaid\nflowchart TD\n" + text + "```\n"
                                 : std::format("It has more than {} tasks.\n", kMostDrawnTasks));
}

// Its shape in one line of text, which every viewer can show.
std::string spark_of(const Json& curve) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<double> values;
  for (const Json& y : curve["y"]) {
    if (y.is_number()) values.push_back(y);
  }
  if (values.empty()) return "";
  const auto [lowest, highest] = std::ranges::minmax(values);
  const size_t width = std::min(values.size(), kSparkWidth);
  std::string spark;
  for (size_t i = 0; i < width; ++i) {
    const double height =
        (values[i * (values.size() - 1) / std::max<size_t>(width - 1, 1)] - lowest) / (highest - lowest);
    spark +=
        kBars.at(std::isfinite(height) ? static_cast<size_t>(std::lround(height * (kBars.size() - 1))) : 0);
  }
  return spark;
}

std::string matrix_of(const std::string& title, const Json& matrix) {
  std::vector<Strings> rows{{"True, by predicted"}};
  for (const Json& label : member(matrix, "annotationSpecs"))
    rows[0].push_back(text_of(member(label, "displayName")));
  for (const Json& counts : member(matrix, "rows")) {
    if (rows.size() >= rows[0].size()) break;
    Strings row{rows[0][rows.size()]};
    for (const Json& count : member(counts, "row")) row.push_back(short_text(count));
    rows.push_back(std::move(row));
  }
  return section(plain(title), rows);
}

std::string roc_of(const std::string& title, const Json& readings) {
  std::vector<std::pair<double, double>> points;
  for (const Json& reading : readings) {
    const Json& rate = member(reading, "falsePositiveRate");
    const Json& recall = member(reading, "recall");
    if (rate.is_number() && recall.is_number()) points.emplace_back(rate, recall);
  }
  if (points.empty()) return "";
  std::ranges::sort(points);
  double area = 0;
  for (size_t i = 1; i < points.size(); ++i)
    area += (points[i].first - points[i - 1].first) * (points[i].second + points[i - 1].second) / 2;
  return section(plain(title) + ", ROC", {Strings{"Area under the curve", "Points"},
                                          {short_text(area), std::to_string(points.size())}});
}

std::string classification_of(const std::string& title, const Json& metadata) {
  std::string text = matrix_of(title, member(metadata, "confusionMatrix")) +
                     roc_of(title, member(metadata, "confidenceMetrics"));
  for (const Json& slice : member(metadata, "evaluationSlices")) {
    text += classification_of(title + ", " + text_of(member(slice, "slice")),
                              member(slice, "sliceClassificationMetrics"));
  }
  return text;
}

std::string results_in(const Json& results) {
  std::vector<Strings> values{{"Step", "Metric", "Value"}};
  std::vector<Strings> curves{{"Step", "Curve", "Shape", "First", "Last", "Points", "Restarts at"}};
  std::vector<Strings> notes{{"Step", "Note"}};
  std::string matrices;
  for (const Json& step : results["steps"]) {
    const std::string path = step["path"];
    for (const auto& [name, value] : step["values"].items())
      values.push_back({path, name, short_text(value)});
    for (const Json& curve : step["curves"]) {
      const Json& first = curve["y"].front();
      Strings restarts;
      for (const Json& restart : curve["restarts"]) restarts.push_back(short_text(restart["x"]));
      curves.push_back({path, curve["name"], spark_of(curve),
                        first.is_null() ? "not finite" : short_text(first), short_text(curve["last"]),
                        dump(curve["count"]), join(restarts, ", ")});
    }
    for (const Json& each : step["classifications"])
      matrices += classification_of(path + ", " + text_of(each["name"]), each["metadata"]);
    if (!text_of(step["note"]).empty()) notes.push_back({path, step["note"]});
  }
  if (const size_t left_out = results["left_out"]; left_out > 0)
    notes.push_back({counted(left_out, "more step"), "their metrics are left out"});
  return section("Metrics", values) + section("Curves", curves) + matrices + section("Notes", notes);
}

}  // namespace

std::string as_markdown(const Json& report) {
  const Json& run = report["run"];
  const Json& totals = report["totals"];
  std::vector<Strings> facts{{"Run", "State", "Started", "Time", "In steps", "GPU-hours"},
                             {run["run_id"], member(run, "abandoned") == true ? "ABANDONED" : run["state"],
                              utc_timestamp(run["created"]), time_taken(run["created"], run["ended"]),
                              format_duration(std::llround(totals["step_seconds"].get<double>() * 1000)),
                              short_text(totals["gpu_hours"])}};
  if (!totals["cost"].is_null()) {
    const size_t unpriced = totals["unpriced_attempts"];
    facts[0].emplace_back("Cost");
    facts[1].push_back(
        std::format("{:.2f}{}", totals["cost"].get<double>(),
                    unpriced == 0 ? "" : ", and " + counted(unpriced, "attempt") + " without a price"));
  }
  std::vector<Strings> steps{{"Step", "State", "Time", "Attempts", "Detail"}};
  for (const Json& row : report["steps"]) {
    steps.push_back({row[kPath], row[kState],
                     row[kIsCached] == true ? "cached" : time_taken(row[kStarted], row[kEnded]),
                     std::to_string(row[kAttempts].size()), row[kDetail]});
  }
  return std::format("# {}\n\n", plain(text_of(run["title"]))) + table(facts) +
         (run["error"].is_null() ? "" : "\nError: " + plain(text_of(run["error"])) + "\n") +
         graph_of(report["outline"]["graphs"]) + section("Parameters", rows_of(run["parameters"])) +
         section("Outputs", rows_of(run["outputs"])) + results_in(report["results"]) +
         section("Steps", steps);
}

}  // namespace cogway::report
