#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"

namespace cogway::observation {

// The state of a file or directory. `signature` is of attributes; `digest` is of content, and is empty if
// that was too large to read. A match of either shows that the content is unchanged.
struct Fingerprint {
  std::string signature;
  std::string digest;

  bool matches(const Fingerprint& other) const {
    return (!signature.empty() && signature == other.signature) ||
           (!digest.empty() && digest == other.digest);
  }
};

// One thing outside its declared inputs and outputs that a step's result depends on.
struct Access {
  // The numbers are stored.
  enum class Kind {
    Path = 0,           // A file's content, or that the path is a directory or is absent.
    Listing = 1,        // The names in a directory.
    ImportListing = 2,  // Those names in a directory that Python could import.
    Tree = 3,           // All files below a directory.
    Appended = 4,       // The first bytes of a file that the step appended to. The signature is their number.
    Program = 5,        // That a search of PATH for the file's name finds this path.
    Bucket = 6,         // All objects below a URI.
    Link = 7,           // The target of a symbolic link, which is the signature.
  };

  Kind kind = Kind::Path;
  std::string path;  // On this machine, except for paths such as /gcs/BUCKET and for URIs.
  Fingerprint fingerprint;
  bool is_written = false;  // If set, `fingerprint` is the state in which the step left it.
};

struct AccessList {
  std::vector<Access> accesses;
  // If not empty, why `accesses` cannot vouch for the result.
  std::string uncacheable_reason;
  bool may_use_buckets = false;      // It opened a network connection, or was not fully observed.
  bool uses_input_paths = false;     // It accessed a path beside an input artifact.
  bool must_run_unobserved = false;  // It was stopped at a call that does not work under observation.
};

Json serialize_access_list(const AccessList& list);
AccessList parse_access_list(const Json& json);

// Adds what `previous`, of an attempt whose checkpoint was resumed from, has read.
void merge_previous_accesses(AccessList& list, const AccessList& previous);

// Whether `path` is one at which steps see a bucket, such as /gcs/data/rows.
bool is_bucket_path(std::string_view path);

// Whether `path` belongs to the system or to installed packages. Such files are compared by attributes only.
bool is_installed_software(std::string_view path);

}  // namespace cogway::observation
