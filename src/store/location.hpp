#pragma once

#include <optional>
#include <string>

#include "store/database.hpp"
#include "store/home.hpp"

// The database stores absolute paths, and the path of the state directory for which they are valid.
namespace cogway::store {

std::optional<std::string> read_location(Database& database);
void write_location(Database& database, const std::string& root);

// For formats that stored no location: the other state directories that stored steps name, of which `home`
// has the outputs.
Strings infer_previous_locations(Database& database, const Home& home);

// Replaces the directory `from` by `to` wherever a path in `text` starts with it. `text` may be JSON.
std::string replace_directory(std::string_view text, std::string_view from, std::string_view to);
// The same in every text column of every table.
void replace_stored_directory(Database& database, const std::string& from, const std::string& to);

}  // namespace cogway::store
