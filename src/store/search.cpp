#include "store/search.hpp"

#include <algorithm>
#include <array>

#include "base/format.hpp"

namespace cogway::store {
namespace {

Argument argument_of(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>();
  return value.get<int64_t>();
}

std::string sql_of(const Condition& condition, std::vector<Argument>& arguments) {
  const bool is_list = condition.test == Condition::Test::Among;
  for (const Json& value : condition.value) arguments.push_back(argument_of(value));
  if (is_list)
    return std::format("{} IN ({})", condition.column, join(Strings(condition.value.size(), "?"), ", "));
  if (condition.test == Condition::Test::Holds) return std::format("instr({}, ?) > 0", condition.column);
  constexpr std::array kSigns{"=", "!=", ">", ">=", "<", "<="};
  return std::format("{} {} ?", condition.column, kSigns.at(static_cast<size_t>(condition.test)));
}

bool is_counted(const Search& wanted) {
  constexpr std::array<std::string_view, 4> kColumns{"is_removed", "experiment", "storage", "state"};
  return std::string_view(wanted.table) == "runs" &&
         std::ranges::all_of(wanted.conditions, [&](const Condition& condition) {
           return std::ranges::count(kColumns, condition.column) > 0;
         });
}

}  // namespace

Page search(Database& database, const Search& wanted) {
  std::vector<Argument> arguments;
  std::string where = "WHERE 1";
  for (const auto& condition : wanted.conditions) where += " AND " + sql_of(condition, arguments);
  std::string rows = std::format("FROM {} {}", wanted.table, where);
  Page page;
  database.each_of_query(
      is_counted(wanted) ? "SELECT sum(runs) FROM run_counts " + where : "SELECT count(*) " + rows, arguments,
      [&](Row& row) { page.total = row.integer(); });

  if (!wanted.after.is_null()) {
    rows += std::format(" AND ({}, number) {} (?, ?)", wanted.order, wanted.is_descending ? "<" : ">");
    for (const Json& value : wanted.after) arguments.push_back(argument_of(value));
  }
  Json last;
  database.each_of_query(
      std::format("SELECT id, json_array({0}, number) {1} ORDER BY {0} {2}, number {2} LIMIT {3}",
                  wanted.order, rows, wanted.is_descending ? "DESC" : "ASC", wanted.most + 1),
      arguments, [&](Row& row) {
        if (std::ssize(page.ids) == wanted.most) {
          page.last = last;
          return;
        }
        page.ids.push_back(row.text());
        last = stored_json(row.text());
      });
  return page;
}

}  // namespace cogway::store
