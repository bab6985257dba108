#include "server/router.hpp"

namespace cogway::server {
namespace {

bool match(std::string_view pattern, std::string_view path, Strings& ids) {
  ids.clear();
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    if (!consume(path, pattern.substr(0, star))) return false;
    const std::string_view id = path.substr(0, path.find_first_of("/:"));
    if (id.empty()) return false;
    ids.push_back(percent_decoded(id));
    path.remove_prefix(id.size());
  }
  return path == pattern;
}

Document object_in(const char* what, const std::string& text) {
  try {
    Json json = parse_foreign_json(text);
    if (!json.is_object()) bad_input("it is {}", kind_of(json));
    return {what, std::move(json)};
  } catch (const Error& error) {
    bad_input("{} must be a JSON object: {}", what, error.what());
  }
}

}  // namespace

Body::Body(const char* what, const std::string& text) : document_(object_in(what, text)) {}

Json route(const Routes& routes, std::string_view path, Call& call) {
  for (const auto& [method, pattern, answer] : routes) {
    if (method != call.request.method || !match(pattern, path, call.ids)) continue;
    store::Database& database = call.state.database;
    try {
      Json result = answer(call);
      database.commit();
      return result;
    } catch (...) {
      database.roll_back();
      throw;
    }
  }
  throw Refusal(kNotImplemented, "Cogway does not implement {} {}", excerpt(call.request.method),
                excerpt(call.request.path, 200));
}

}  // namespace cogway::server
