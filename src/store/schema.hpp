#pragma once

#include "store/database.hpp"

namespace cogway::store {

// Brings a new or older database to the current version, and refuses a newer one.
void migrate(Database& database);

}  // namespace cogway::store
