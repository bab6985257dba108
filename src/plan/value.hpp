#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.hpp"

namespace cogway::plan {

enum class Type { Any, Double, Integer, String, Boolean, List, Struct, FinalStatus, TaskConfig, Artifacts };

// Shared, so that handing a large value to many tasks copies nothing. Null stands for "no value".
// Artifacts are always a list of objects; see artifact.hpp.
using Value = std::shared_ptr<const Json>;
using Values = std::map<std::string, Value, std::less<>>;

Value make_value(Json json);
Value value_named(const Values& values, std::string_view name);
Json to_json(const Values& values);
Values values_from(const Json& object);

// Stands for what only running a step would tell, when a run is previewed.
const Value& unknown();
inline bool is_unknown(const Value& value) {
  return value == unknown();
}
struct NotKnownYet : std::exception {};

// "an integer", "a list" and so on.
std::string_view describe(Type type);

// The value as an input of this type receives it. Throws if it is of another kind.
Value convert(const Value& value, Type type);

// Reads text as a person types it, or as a step writes it to a file.
Json parse_as(std::string_view text, Type type);

enum class State { Pending, Running, Succeeded, Skipped, Failed, Canceled };

std::string_view name_of(State state);
State state_named(std::string_view name);
inline bool is_final(State state) {
  return state != State::Pending && state != State::Running;
}

}  // namespace cogway::plan
