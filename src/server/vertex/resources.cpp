#include "server/vertex/resources.hpp"

#include <algorithm>
#include <cctype>

namespace cogway::server::vertex {
namespace {

constexpr int64_t kDefaultPageSize = 100;

std::string camel_case(std::string_view name) {
  std::string camel;
  for (const auto& word : split(name, '_'))
    camel += camel.empty()
                 ? word
                 : static_cast<char>(std::toupper(static_cast<unsigned char>(word.front()))) + word.substr(1);
  return camel;
}

std::string parameter(const Request& request, const std::string& name) {
  return request.parameter(request.query.contains(name) ? name : camel_case(name));
}

// KEY=VALUE or KEY!=VALUE, joined by AND. A value may be in quotes.
void apply_filter(std::string_view filter, std::vector<Json>& resources) {
  const std::string whole(filter);
  for (filter = trim(filter); !filter.empty(); consume(filter, "AND ")) {
    const size_t equals = filter.find('=');
    std::string key(trim(filter.substr(0, equals)));
    const bool is_negated = key.ends_with('!');
    key = trim(std::string_view(key).substr(0, key.size() - (is_negated ? 1 : 0)));
    const bool is_label = key.starts_with("labels.");
    if (equals == std::string_view::npos || (!is_label && camel_case(key) != "displayName" && key != "state"))
      throw Refusal(kNotImplemented,
                    "Cogway cannot apply the filter '{}'. It knows display_name, state and labels.KEY, with "
                    "=, != and AND",
                    excerpt(whole, 200));
    filter = trim(filter.substr(equals + 1));
    const bool is_quoted = consume(filter, "\"");
    const std::string value(filter.substr(0, filter.find(is_quoted ? '"' : ' ')));
    filter = trim(filter.substr(std::min(value.size() + 1, filter.size())));
    const std::string field = is_label ? replace_all(key.substr(7), "\"", "") : camel_case(key);
    std::erase_if(resources, [&](const Json& resource) {
      return (member(is_label ? member(resource, "labels") : resource, field) == value) == is_negated;
    });
  }
}

void apply_order(const std::string& order, std::vector<Json>& resources) {
  const Strings terms = split(order, ',');
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const Strings words = split(*term, ' ');
    const std::string key = words.empty() ? "" : camel_case(words.front());
    if (key != "createTime" && key != "updateTime" && key != "displayName" && key != "startTime" &&
        key != "endTime")
      bad_input("a list cannot be ordered by '{}'", excerpt(*term));
    // Times are shown to the second, and within one the order is that of creation.
    if (words.back() == "desc") std::ranges::reverse(resources);
    std::ranges::stable_sort(resources, [&](const Json& a, const Json& b) {
      return words.back() == "desc" ? member(b, key) < member(a, key) : member(a, key) < member(b, key);
    });
  }
}

int64_t page_start(const Call& call) {
  return std::clamp<int64_t>(parse_integer(parameter(call.request, "page_token")).value_or(0), 0, INT32_MAX);
}

int64_t page_size(const Call& call) {
  const int64_t asked = parse_integer(parameter(call.request, "page_size")).value_or(0);
  return asked > 0 ? std::min<int64_t>(asked, INT32_MAX) : kDefaultPageSize;
}

}  // namespace

std::string location_of(const Request& request) {
  const Strings parts = split(request.path, '/');
  return std::format("projects/{}/locations/{}", percent_decoded(parts.at(2)), percent_decoded(parts.at(4)));
}

Json describe_entry(const Call& call, const store::Entry& entry, std::string_view collection) {
  return {{"name", std::format("{}/{}/{}", location_of(call.request), collection, entry.id)},
          {"displayName", entry.title},
          {"description", entry.description},
          {"createTime", utc_timestamp(entry.created)},
          {"updateTime", utc_timestamp(entry.created)}};
}

Json list(const Call& call, const char* field, std::vector<Json> resources) {
  apply_filter(call.request.parameter("filter"), resources);
  apply_order(parameter(call.request, "order_by"), resources);
  const int64_t first = std::min<int64_t>(page_start(call), std::ssize(resources));
  const int64_t end = first + std::min(page_size(call), std::ssize(resources) - first);
  Json answer{{field, std::vector(resources.begin() + first, resources.begin() + end)}};
  if (end < std::ssize(resources)) answer["nextPageToken"] = std::to_string(end);
  return answer;
}

Json list(const Call& call, const char* field, const char* kind,
          const std::function<Json(const store::Entry&)>& describe) {
  const std::string order = camel_case(trim(parameter(call.request, "order_by")));
  const bool newest_first = order == "createTime desc";
  const bool is_plain = trim(call.request.parameter("filter")).empty() &&
                        (order.empty() || order == "createTime" || newest_first);
  const int64_t first = is_plain ? page_start(call) : 0;
  const int64_t most = is_plain ? page_size(call) : INT32_MAX;
  std::vector<Json> resources;
  // Each round finds what is missing, and one more to tell whether a page follows.
  for (int64_t next = first;;) {
    const int64_t wanted = most + 1 - std::ssize(resources);
    const auto entries =
        store::some_entries(call.state.database, kind, next, wanted, is_plain && newest_first);
    for (const auto& entry : entries) {
      Json resource = describe(entry);
      if (!resource.is_null() && std::ssize(resources) == most)
        return {{field, std::move(resources)}, {"nextPageToken", std::to_string(next)}};
      if (!resource.is_null()) resources.push_back(std::move(resource));
      ++next;
    }
    if (std::ssize(entries) < wanted) break;
  }
  return is_plain ? Json{{field, std::move(resources)}} : list(call, field, std::move(resources));
}

Json done(const Call& call, const std::string& name, std::string_view type, Json response) {
  const std::string version = call.request.path.starts_with("/v1beta1/") ? "v1beta1" : "v1";
  response["@type"] = type.empty()
                          ? "type.googleapis.com/google.protobuf.Empty"
                          : std::format("type.googleapis.com/google.cloud.aiplatform.{}.{}", version, type);
  return {{"name", contains(name, "/operations/") ? name : name + "/operations/done"},
          {"done", true},
          {"response", std::move(response)}};
}

void check_new_id(const Call& call, const std::string& id) {
  if (!std::ranges::all_of(id, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; }))
    bad_input("'{}' cannot be an id. Use letters, digits, '-' and '_'", excerpt(id));
  for (const auto* kind : {store::kModel, store::kEndpoint}) {
    if (store::entry_with_id(call.state.database, kind, id))
      throw Refusal(kConflict, "the {} '{}' exists already, and no other model or endpoint can have its id",
                    kind, excerpt(id));
  }
}

void update_field(const std::string& field, const Node& resource, store::Entry& entry, Json& labels) {
  if (camel_case(field) == "displayName") {
    entry.title = resource["displayName"].required_string();
  } else if (field == "description") {
    entry.description = resource["description"].string();
  } else if (field == "labels") {
    labels = labels_in(resource);
  } else {
    throw Refusal(kNotImplemented, "Cogway does not implement an update of {}", excerpt(field));
  }
}

Json labels_in(const Node& resource) {
  Json labels = Json::object();
  for (const auto& [key, value] : resource["labels"].entries()) labels[key] = value.spelling();
  return labels;
}

void refuse_fields(const Node& node, std::initializer_list<std::string_view> fields) {
  for (const auto field : fields) {
    const Json& value = node[field].json();
    if (!value.empty() && value != false && !text_of(value).empty())
      throw Refusal(kNotImplemented, "Cogway does not implement {}", field);
  }
}

}  // namespace cogway::server::vertex
