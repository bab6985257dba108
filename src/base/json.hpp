#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace cogway {

// Objects keep their keys sorted, so equal values serialise to equal text.
using Json = nlohmann::json;

// Values nest no deeper than this, which bounds every recursion over them.
constexpr size_t kMaxNesting = 100;

std::string dump(const Json& value, int indent = -1);

// A value as it stands on a command line: a string raw, anything else as compact JSON.
std::string text_of(const Json& value);

// Parses JSON that a user's program wrote. Python's bare NaN and Infinity become strings.
Json parse_foreign_json(std::string_view text);

// Pipeline files write every number as a double. Programs expect 2, not 2.0.
Json with_whole_numbers(Json value);

// The member `key` of an object, or null.
const Json& member(const Json& object, std::string_view key);

bool is_utf8(const std::string& text);

// "a string", "a list" and so on, for messages.
std::string_view kind_of(const Json& value);

}  // namespace cogway
