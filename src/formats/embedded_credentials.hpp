#pragma once

#include <functional>

#include "base/json.hpp"
#include "formats/baked_secrets.hpp"
#include "formats/source.hpp"

// Secrets that a pipeline's text holds under no credential's name.
namespace cogway::formats {

using Replacements = std::map<std::string, std::string>;

// Calls `visit` for each string in `json`, with the key or the sibling "name" that it is the value of.
void visit_strings(Json& json, const std::string& name,
                   const std::function<void(const std::string& name, std::string& text)>& visit);

// Replaces each key of `replacements`, as it is or JSON-escaped. Longer keys take precedence.
void apply_replacements(std::string& text, const Replacements& replacements);
// The same for every string of a pipeline. Returns whether `source` has changed.
bool apply_replacements(Source& source, const Replacements& replacements);

// Replaces the passwords in URLs and the well-known tokens by markers, and returns their values.
BakedSecrets take_embedded_credentials(Source& source);

}  // namespace cogway::formats
