#pragma once

#include <map>
#include <optional>
#include <string>

#include "python/component.hpp"
#include "python/uv.hpp"
#include "store/home.hpp"
#include "targets/marked_secrets.hpp"

namespace cogway::python {

// The SDK for pipelines and components that bring none.
constexpr const char* kDefaultSdkVersion = "2.18.2";

struct Requirements {
  int minor = 0;  // Python 3.<minor>; 0 for any.
  Installs installs;
  Strings listed;  // The lines of a requirements file, which go in first.

  auto operator<=>(const Requirements&) const = default;
};

struct VirtualEnvironment {
  std::string folder;
  std::string interpreter;  // The one that it was made from.
  int minor = 0;
  std::string digest;  // Of its Python's version and its resolved packages.
};

// Environments that are built once for each set of requirements, and shared by all steps and runs.
class Environments {
 public:
  // `settings` has the secrets that a package's URL may need.
  Environments(const store::Home& home, Pins pins, LineHandler say,
               const targets::Settings* settings = nullptr)
      : home_(home), pins_(std::move(pins)), say_(std::move(say)), settings_(settings) {}

  // Null if it has not been built.
  const VirtualEnvironment* find(const Requirements& requirements);
  const VirtualEnvironment& provide(const Requirements& requirements);

  // The requirements in words, with the pins applied.
  std::string describe(const Requirements& requirements) const;

 private:
  std::string folder_for(const Requirements& requirements) const;
  void build(const Requirements& requirements, const std::string& folder);
  void install_packages(const Requirements& requirements, const std::string& folder) const;

  const store::Home& home_;
  Pins pins_;
  LineHandler say_;
  const targets::Settings* settings_;
  std::optional<Uv> uv_;
  std::map<Requirements, VirtualEnvironment> found_;
  Fd in_use_;  // A shared lock that keeps gc away.
};

// The file whose shared lock says that environments are in use, and the one whose time says when one last
// was.
std::string use_lock_of(const store::Home& home);
std::string marker_of(const std::string& folder);

std::string digest_of_environment(const std::string& folder);
// The packages that an environment with this digest resolved to, if it is still there.
std::optional<Strings> packages_with_digest(const store::Home& home, std::string_view digest);

}  // namespace cogway::python
