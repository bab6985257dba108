#pragma once

#include <set>
#include <string>
#include <string_view>

// A secret that a pipeline's file holds or asks for is replaced by a marker as the file is read. Plans,
// keys and the store only ever see the marker; the value is put in as its step starts.
namespace cogway {

// A label is the variable's name, followed by "#2" and so on if it has several values.
std::string secret_marker(std::string_view label);
std::string variable_of_label(std::string_view label);
void find_secret_labels(std::string_view text, std::set<std::string>& labels);

// Whether a variable is a credential, going by both its name and its value.
bool looks_like_secret(std::string_view name, std::string_view value);

}  // namespace cogway
