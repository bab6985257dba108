#include "targets/local/host.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace cogway::targets::local {
namespace {

using launcher::Mount;

constexpr std::string_view kEverywhere =
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy "
    "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_DEFAULT_TIMEOUT UV_INDEX_URL UV_DEFAULT_INDEX "
    "UV_EXTRA_INDEX_URL "
    "HF_ENDPOINT HF_HUB_DOWNLOAD_TIMEOUT HF_HUB_ETAG_TIMEOUT HF_HUB_DISABLE_XET HF_HUB_OFFLINE";
constexpr std::string_view kHostOnly =
    "PATH LANG LC_ALL LC_CTYPE TZ USER LOGNAME LD_LIBRARY_PATH CUDA_HOME OPENBLAS_CORETYPE "
    "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO AWS_CA_BUNDLE "
    "NODE_EXTRA_CA_CERTS "
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH PIP_CERT PIP_FIND_LINKS PIP_NO_INDEX";

Environment variables_named(const std::string& names) {
  Environment chosen;
  for (const auto& name : split(names, ' ')) {
    if (std::string value = caller_variable(name); !value.empty()) chosen[name] = std::move(value);
  }
  return chosen;
}

// A mount point can only be made in a folder of the namespace's own. So such a folder is replaced by an
// empty one, with each of its entries bound back in.
class Wrapper {
 public:
  Wrapper(const launcher::Process& process, const Sandbox& sandbox, launcher::Staging& staging)
      : sandbox_(sandbox), staging_(staging), mounts_(process.mounts) {
    // These will be there once they are staged. Their folders grow with the run, and must not be rebuilt.
    std::set<std::string> own_sources;
    for (auto& mount : mounts_) {
      const bool is_own_source = mount.source == mount.target;
      mount.target = real_target(mount.target, process.mounts);
      if (is_own_source) own_sources.insert(mount.target);
    }
    std::ranges::stable_sort(mounts_, {}, &Mount::target);
    if (sandbox.protects_system) rebuild("/");
    for (const auto& mount : mounts_) {
      const auto holds_it = [&](const Mount& other) {
        return other.target != mount.target && is_inside(mount.target, other.target);
      };
      if (!own_sources.contains(mount.target) && !exists(mount.target) &&
          std::ranges::none_of(mounts_, holds_it))
        rebuild(nearest_folder(mount.target));
    }
  }

  std::string place_output(const std::string& written) {
    const std::string path = real_target(written, mounts_);
    if (const Mount* mount = launcher::innermost_mount(mounts_, path))
      return mount->source + path.substr(mount->target.size());
    hidden_.insert(path);
    const std::string folder = nearest_folder(parent_of(path));
    std::string place = rebuild(folder) + "/" + path.substr(folder.size());
    staging_.folders.push_back(parent_of(place));  // Its image may have had the folder.
    return place;
  }

  Strings arguments() const {
    Strings argv;
    if (!rebuilt_.contains("/")) argv = {"--dev-bind", "/", "/"};
    for (const auto& [folder, backing] : rebuilt_) {
      argv.insert(argv.end(), {"--bind", backing, folder});
      for (const auto& name : list_folder(folder)) bind_back(fs::path(folder) / name, argv);
    }
    for (const auto& mount : mounts_)
      argv.insert(argv.end(), {mount.is_read_only ? "--ro-bind" : "--bind", mount.source, mount.target});
    // Root could otherwise change the kernel's settings, and make it all writable again.
    if (sandbox_.protects_system && getuid() == 0)
      argv.insert(argv.end(), {"--ro-bind", "/proc/sys", "/proc/sys", "--cap-drop", "CAP_SYS_ADMIN"});
    return argv;
  }

 private:
  // Below another mount, the host's links mean nothing.
  static std::string real_target(const std::string& path, const std::vector<Mount>& mounts) {
    const Mount* outer = launcher::innermost_mount(mounts, parent_of(path));
    if (outer == nullptr || path == "/") return fs::weakly_canonical(path);
    return real_target(outer->target, mounts) + path.substr(outer->target.size());
  }

  static std::string nearest_folder(std::string path) {
    while (!is_folder(path)) path = parent_of(path);
    return path;
  }

  const std::string& rebuild(const std::string& folder) {
    const auto [entry, is_new] =
        rebuilt_.try_emplace(folder, std::format("{}/{}", sandbox_.backing, rebuilt_.size()));
    if (is_new) staging_.folders.push_back(entry->second);
    return entry->second;
  }

  void bind_back(const std::string& path, Strings& argv) const {
    if (hidden_.contains(path)) return;
    std::error_code failure;
    if (const std::string target = fs::read_symlink(path, failure); !failure) {
      argv.insert(argv.end(), {"--symlink", target, path});
    } else {
      const bool is_protected = sandbox_.protects_system && path != "/dev" && path != "/proc";
      argv.insert(argv.end(), {is_protected ? "--ro-bind-try" : "--dev-bind-try", path, path});
    }
  }

  const Sandbox& sandbox_;
  launcher::Staging& staging_;
  std::vector<Mount> mounts_;
  std::map<std::string, std::string> rebuilt_;  // What stands in, by folder.
  std::set<std::string> hidden_;
};

}  // namespace

const Environment& inherited_variables(bool in_container) {
  static const Environment for_containers = variables_named(std::string(kEverywhere));
  static const Environment for_host = variables_named(std::format("{} {}", kEverywhere, kHostOnly));
  return in_container ? for_containers : for_host;
}

bool has_bubblewrap() {
  static const bool works =
      find_program("bwrap") &&
      run_program({"bwrap", "--dev-bind", "/", "/", "/bin/sh", "-c", ":"}, {}).status == 0;
  return works;
}

void require_bubblewrap(std::string_view for_path) {
  if (has_bubblewrap()) return;
  bad_environment(
      "a step on the host needs {}, which takes bubblewrap and user namespaces. Install the package "
      "bubblewrap, "
      "or use --runtime container",
      for_path);
}

Strings wrap_in_mounts(launcher::Process& process, const Sandbox& sandbox, launcher::Staging& staging) {
  require_bubblewrap(process.mounts.front().target);
  Wrapper wrapper(process, sandbox, staging);
  Strings places;
  for (const auto& output : sandbox.outputs) places.push_back(wrapper.place_output(output));
  static const std::string bubblewrap = find_program("bwrap").value_or("bwrap");
  Strings argv = wrapper.arguments();
  argv.insert(argv.begin(), bubblewrap);
  argv.insert(argv.end(), {"--chdir", process.working_folder, "--"});
  process.argv.insert(process.argv.begin(), argv.begin(), argv.end());
  return places;
}

}  // namespace cogway::targets::local
