#include "server/kfp/resources.hpp"

#include <algorithm>
#include <array>

namespace cogway::server::kfp {
namespace {

using store::Condition;

constexpr int64_t kDefaultPageSize = 20;
constexpr int64_t kLargestPage = 200;
constexpr size_t kMostFilterValues = 256;
constexpr size_t kLongestTitle = 512;

const char* column_for(const std::string& key, const Columns& columns) {
  const auto found = columns.find(key);
  if (found == columns.end())
    bad_input("this list has no key '{}'. {}", excerpt(key), suggest(key, keys_of(columns)));
  return found->second;
}

Json operand_of(const Node& node, std::string_view key) {
  if (!key.ends_with("_at")) return node.spelling();
  if (const auto seconds = parse_integer(node.spelling()))
    return std::clamp<int64_t>(*seconds, 0, INT64_MAX / 1000) * 1000;
  const auto instant = parse_timestamp(node.spelling());
  if (!instant)
    node.fail("'{}' is not a time. Give one such as 2027-01-31T02:30:00Z", excerpt(node.spelling()));
  return *instant;
}

// Times are kept to the millisecond but shown to the second, and a filter means what is shown.
void add_condition(Condition condition, std::vector<Condition>& conditions) {
  using Test = Condition::Test;
  if (condition.value.is_number()) {
    const Millis end = condition.value.get<Millis>() + 999;
    if (condition.test == Test::Greater || condition.test == Test::AtMost) condition.value = end;
    if (condition.test == Test::Equal) {
      conditions.push_back({condition.column, Test::AtMost, end});
      condition.test = Test::AtLeast;
    }
  }
  conditions.push_back(std::move(condition));
}

Condition read_predicate(const Node& node, const Columns& columns) {
  using Test = Condition::Test;
  node.only({"operation", "op", "key", "intValue", "longValue", "stringValue", "timestampValue", "intValues",
             "longValues", "stringValues"});
  // By the API's numbers, two of which stand for nothing.
  constexpr std::array<std::optional<Test>, 10> kTests{
      std::nullopt,  Test::Equal, Test::NotEqual, Test::Greater, std::nullopt,
      Test::AtLeast, Test::Less,  Test::AtMost,   Test::Among,   Test::Holds};
  const auto test = kTests.at(node[node["op"] ? "op" : "operation"].choice(
      {"OPERATION_UNSPECIFIED", "EQUALS", "NOT_EQUALS", "GREATER_THAN", "4", "GREATER_THAN_EQUALS",
       "LESS_THAN", "LESS_THAN_EQUALS", "IN", "IS_SUBSTRING"}));
  if (!test) node.fail("a predicate needs an operation, such as EQUALS");
  const std::string key = node["key"].required_string();
  Condition condition{column_for(key, columns), *test};
  for (const auto* field : {"intValue", "longValue", "stringValue", "timestampValue"}) {
    if (node[field]) condition.value = operand_of(node[field], key);
  }
  for (const auto* field : {"intValues", "longValues", "stringValues"}) {
    if (node[field]) condition.value = Json::array();
    for (const auto& value : node[field]["values"].elements())
      condition.value.push_back(operand_of(value, key));
  }
  if (condition.value.is_null() || condition.value.is_array() != (test == Test::Among))
    node.fail("IN needs a list such as string_values, and other operations one value such as string_value");
  return condition;
}

void read_filter(const std::string& text, const Columns& columns, store::Search& search) {
  // Some clients encode it twice.
  const Body filter("the filter",
                    text.starts_with('%') ? percent_decoded(replace_all(text, "+", " ")) : text);
  size_t values = 0;
  for (const auto& predicate : filter.root().only({"predicates"})["predicates"].elements()) {
    Condition condition = read_predicate(predicate, columns);
    values += std::max<size_t>(condition.value.size(), 1);
    if (values > kMostFilterValues)
      bad_input("the filter has more than the limit of {} values", kMostFilterValues);
    add_condition(std::move(condition), search.conditions);
  }
}

void read_paging(const Request& request, const Columns& columns, store::Search& search) {
  const Strings order = split(lowercase(request.parameter("sort_by")), ' ');
  if (order.size() > 2 || (order.size() == 2 && order[1] != "asc" && order[1] != "desc"))
    bad_input("sort_by must be a key, then optionally asc or desc");
  if (!order.empty()) search.order = column_for(order[0], columns);
  search.is_descending = order.size() == 2 && order[1] == "desc";
  const auto size =
      request.parameter("page_size").empty() ? 0 : parse_integer(request.parameter("page_size"));
  if (!size || *size < 0) bad_input("page_size must be a number from 0 on");
  search.most = *size == 0 ? kDefaultPageSize : std::min(*size, kLargestPage);

  const std::string token = request.parameter("page_token");
  if (token.empty()) return;
  const Json parts = Json::parse(token, nullptr, false);
  const auto is_value = [](const Json& json) { return json.is_string() || json.is_number_integer(); };
  const bool is_token = parts.is_array() && parts.size() == 4 && is_value(parts[0]) && is_value(parts[1]) &&
                        parts[2].is_string() && parts[3].is_boolean();
  if (!is_token) bad_input("the page_token is not one that this list gave");
  search.order = column_for(parts[2], columns);
  search.is_descending = parts[3];
  search.after = Json::array({parts[0], parts[1]});
}

}  // namespace

Json list(const Call& call, store::Search search, const Columns& columns, const char* field,
          const std::function<Json(const std::string& id)>& describe) {
  if (const std::string filter = call.request.parameter("filter"); !trim(filter).empty())
    read_filter(filter, columns, search);
  read_paging(call.request, columns, search);
  store::Page page = store::search(call.state.database, search);
  Json answer{{"total_size", page.total}};
  for (const auto& id : page.ids) {
    // It may have been deleted since.
    if (Json item = describe(id); !item.is_null()) answer[field].push_back(std::move(item));
  }
  if (page.last.is_null()) return answer;
  page.last.push_back(std::ranges::find_if(columns, [&](const auto& entry) {
                        return std::string_view(entry.second) == search.order;
                      })->first);
  page.last.push_back(search.is_descending);
  answer["next_page_token"] = dump(page.last);
  return answer;
}

Json list_entries(const Call& call, const char* kind, const std::string& parent, Columns columns,
                  const char* field, Json (*describe)(const store::Entry&)) {
  columns.insert({{"id", "id"},
                  {"name", "title"},
                  {"display_name", "title"},
                  {"description", "description"},
                  {"created_at", "created"}});
  store::Search search{.table = "catalog", .conditions = {{.column = "kind", .value = kind}}};
  if (!parent.empty()) search.conditions.push_back({.column = "parent", .value = parent});
  return list(call, std::move(search), columns, field, [&](const std::string& id) {
    const auto entry = store::entry_with_id(call.state.database, kind, id);
    return entry ? describe(*entry) : Json();
  });
}

std::string checked_title(std::string title) {
  if (trim(title).empty() || title.size() > kLongestTitle)
    bad_input("it needs a display_name of 1 to {} bytes", kLongestTitle);
  return title;
}

store::Entry add_entry(const Call& call, store::Entry entry) {
  store::Database& database = call.state.database;
  database.begin();
  if (store::entry_titled(database, entry.kind, entry.parent, checked_title(entry.title)) &&
      entry.kind != store::kSchedule)
    throw Refusal(kConflict, "the {} '{}' exists already. Choose another name", entry.kind,
                  excerpt(entry.title));
  save(database, entry);
  return entry;
}

std::string experiment_in(const Node& request) {
  const std::string id = request["experimentId"].string();
  return id.empty() ? store::kDefaultExperiment : id;
}

Json describe_entry(const store::Entry& entry, const char* id_field) {
  return {{id_field, entry.id},
          {"display_name", entry.title},
          {"description", entry.description},
          {"created_at", utc_timestamp(entry.created)}};
}

Json spec_of(const Json& documents) {
  return documents.size() == 1 ? documents[0]
                               : Json{{"pipeline_spec", documents[0]}, {"platform_spec", documents[1]}};
}

Json status_of(const std::string& message) {
  constexpr int kFailedPrecondition = 9;
  return {{"code", kFailedPrecondition}, {"message", message}};
}

}  // namespace cogway::server::kfp
