#pragma once

#include <functional>
#include <string>

#include "storage/content.hpp"
#include "store/database.hpp"

namespace cogway::runner {

// Digests of files and folders, which are only read again once their attributes have changed.
class Digests {
 public:
  // `state_folder` never counts as part of a folder that holds it.
  Digests(store::Database& database, std::string state_folder)
      : database_(database), state_folder_(std::move(state_folder)) {}

  // May commit the open transaction, which must not be held through a long read.
  std::string of(const std::string& path, storage::Filter filter = {});
  std::string signature_of(const std::string& path) const;

 private:
  store::Database& database_;
  std::string state_folder_;
};

}  // namespace cogway::runner
