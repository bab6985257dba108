#include "store/location.hpp"

#include <cctype>
#include <set>

#include "store/catalog.hpp"

namespace cogway::store {
namespace {

constexpr const char* kLocationKind = "location";

bool is_file_name_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte >= 0x80 || std::isalnum(byte) != 0 || contains("._-+@", {&c, 1});
}

std::string escape_for_json(std::string_view text) {
  const std::string quoted = dump(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

std::optional<std::string> read_location(Database& database) {
  const auto entry = entry_with_id(database, kLocationKind, kLocationKind);
  return entry ? std::optional(entry->title) : std::nullopt;
}

void write_location(Database& database, const std::string& root) {
  Entry entry = entry_with_id(database, kLocationKind, kLocationKind)
                    .value_or(Entry{.kind = kLocationKind, .id = kLocationKind});
  entry.title = root;
  save(database, entry);
}

Strings infer_previous_locations(Database& database, const Home& home) {
  std::set<std::string> roots;
  database.each("SELECT folder FROM steps WHERE source = 0 AND folder != ''", {}, [&](Row& row) {
    const std::string directory = row.text();  // ROOT/artifacts/RUN/STEP-EXECUTION
    const std::string artifacts = parent_of(parent_of(directory));
    if (artifacts == home.artifacts() || !artifacts.ends_with("/artifacts")) return;
    const std::string root = parent_of(artifacts);
    if (!roots.contains(root) && exists(home.root() + directory.substr(root.size()))) roots.insert(root);
  });
  return {roots.begin(), roots.end()};
}

std::string replace_directory(std::string_view text, std::string_view from, std::string_view to) {
  const bool is_json = text.starts_with('{') || text.starts_with('[');
  const std::string before = is_json ? escape_for_json(from) : std::string(from);
  const std::string after = is_json ? escape_for_json(to) : std::string(to);
  std::string result;
  size_t copied = 0;
  for (size_t at = text.find(before); at != std::string_view::npos; at = text.find(before, at + 1)) {
    const size_t end = at + before.size();
    const bool starts_path = at == 0 || !is_file_name_character(text[at - 1]);
    const bool ends_name = end == text.size() || !is_file_name_character(text[end]);
    if (at < copied || !starts_path || !ends_name) continue;
    result.append(text.substr(copied, at - copied)).append(after);
    copied = end;
  }
  return result.append(text.substr(copied));
}

void replace_stored_directory(Database& database, const std::string& from, const std::string& to) {
  // Read from the schema, so that no table is left out.
  const auto columns = database.rows(
      "SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS "
      "columns "
      "WHERE tables.type = 'table' AND columns.type = 'TEXT'",
      {}, [](Row& row) { return std::pair<std::string, std::string>{row.text(), row.text()}; });
  const std::string escaped = escape_for_json(from);
  database.begin();
  for (const auto& [table, column] : columns) {
    database.each_of_query(
        std::format(R"(UPDATE OR REPLACE "{0}" SET "{1}" = replace_directory("{1}", ?1, ?2) )"
                    R"(WHERE typeof("{1}") = 'text' AND (instr("{1}", ?1) OR instr("{1}", ?3)))",
                    table, column),
        {from, to, escaped}, [](Row& /*row*/) {});
  }
}

}  // namespace cogway::store
