#include "targets/google_redirect.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "targets/search_path.hpp"

namespace cogway::targets {

std::string redirect_google(const store::Home& home, const std::string& address, const std::string& token,
                            Environment& variables) {
  std::string folder = home.tools() + "/google-" + hash_of(embedded::vertex_shim()).substr(0, 16);
  if (!exists(folder + "/sitecustomize.py")) {
    make_folders(folder);
    publish_file(folder + "/sitecustomize.py", embedded::vertex_shim());
  }
  folder = make_search_path_entry(folder);
  const auto put_first = [&](const char* name, const std::string& entry, const char* separator) {
    std::string& list = variables[name];
    list = list.empty() ? entry : entry + separator + list;
  };
  put_first("PYTHONPATH", folder, ":");
  for (const auto* name : {"NO_PROXY", "no_proxy"}) put_first(name, "127.0.0.1", ",");
  variables["COGWAY_SERVER"] = variables["STORAGE_EMULATOR_HOST"] = address + "/t/" + token;
  variables["NO_GCE_CHECK"] = "true";
  return folder;
}

}  // namespace cogway::targets
