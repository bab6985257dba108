#pragma once

#include <functional>
#include <string>

#include "base/json.hpp"

// Steps write files beside their artifacts, such as `dataset.path + ".csv"`, and later steps read them there.
namespace cogway::storage {

// The member of an artifact's JSON that holds their digest, if there are any.
constexpr const char* kSiblingDigestKey = "sibling_digest";

// Of the entries of `output_directory` that are none of `outputs`, a step's values by name. Empty if there
// are none.
std::string digest_sibling_files(const std::string& output_directory, const Json& outputs,
                                 const std::function<std::string(const std::string& path)>& compute_digest);

}  // namespace cogway::storage
