#include "targets/cluster/registry.hpp"

#include <sys/utsname.h>

#include "base/process.hpp"

namespace cogway::targets {
namespace {

constexpr const char* kHub = "docker.io";
constexpr Millis kLongestCall = 20'000;
constexpr const char* kAccept =
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, */*";

// USER:PASSWORD in base64; empty if there is none.
std::string login_for(const std::string& registry) {
  const std::string docker = caller_variable("DOCKER_CONFIG");
  const std::string home = caller_variable("HOME");
  const std::string name = registry == kHub ? "https://index.docker.io/v1/" : registry;
  for (const auto& path :
       {caller_variable("REGISTRY_AUTH_FILE"), caller_variable("XDG_RUNTIME_DIR") + "/containers/auth.json",
        home + "/.config/containers/auth.json",
        (docker.empty() ? home + "/.docker" : docker) + "/config.json"}) {
    const Json file = Json::parse(read_file_if_present(path).value_or(""), nullptr, false);
    for (const auto& key : {name, registry}) {
      if (const Json& login = member(member(member(file, "auths"), key), "auth"); login.is_string())
        return login;
    }
    const Json& own_helper = member(member(file, "credHelpers"), name);
    const Json& helper = own_helper.is_string() ? own_helper : member(file, "credsStore");
    if (!helper.is_string()) continue;
    const Json given = Json::parse(run_program({"sh", "-c", R"(printf %s "$1" | "$0" get)",
                                                "docker-credential-" + text_of(helper), name},
                                               caller_environment())
                                       .output,
                                   nullptr, false);
    if (given.contains("Secret"))
      return to_base64(text_of(member(given, "Username")) + ":" + text_of(given["Secret"]));
  }
  return "";
}

std::string quoted_field(const std::string& challenge, const std::string& name) {
  const size_t at = challenge.find(name + "=\"");
  if (at == std::string::npos) return "";
  const size_t start = at + name.size() + 2;
  return challenge.substr(start, challenge.find('"', start) - start);
}

}  // namespace

ImageName::ImageName(const std::string& name)
    : untagged(name.substr(0, name.find_first_of(":@", name.rfind('/') + 1))) {
  if (name.empty() || name.starts_with('-') || name.find_first_of(" \t\n?#") != std::string::npos ||
      contains(name, "://"))
    bad_input("'{}' is not the name of an image", excerpt(name));
  const size_t at = name.find('@');
  reference = at != std::string::npos ? name.substr(at + 1)
              : name == untagged      ? "latest"
                                      : name.substr(untagged.size() + 1);
  const size_t slash = untagged.find('/');
  const bool has_registry = slash != std::string::npos &&
                            (untagged.find_first_of(".:") < slash || untagged.starts_with("localhost/"));
  registry = has_registry ? untagged.substr(0, slash) : kHub;
  repository = has_registry ? untagged.substr(slash + 1) : untagged;
  if (registry == kHub && !contains(repository, "/")) repository.insert(0, "library/");
}

std::string Registries::authorization(const ImageName& name, const std::string& challenge) {
  std::string login = login_for(name.registry);
  const bool is_googles =
      name.registry == "gcr.io" || name.registry.ends_with(".gcr.io") || name.registry.ends_with(".pkg.dev");
  if (login.empty() && is_googles && google_token_) login = to_base64("oauth2accesstoken:" + google_token_());
  const std::string realm = quoted_field(challenge, "realm");
  if (!lowercase(challenge).starts_with("bearer")) return "Authorization: Basic " + login;
  HttpRequest request{
      .url = std::format("{}?service={}&scope={}", realm, url_encoded(quoted_field(challenge, "service")),
                         url_encoded(std::format("repository:{}:pull", name.repository))),
      .limit = kLongestCall};
  if (!login.empty() && (realm.starts_with("https://") || name.is_on_loopback()))
    request.headers.push_back("Authorization: Basic " + login);
  const Json granted = http_->call(request).json();
  return "Authorization: Bearer " +
         text_of(member(granted, granted.contains("token") ? "token" : "access_token"));
}

HttpResponse Registries::ask(const ImageName& name, const std::string& method, const std::string& path) {
  if (!http_) http_.emplace();
  HttpRequest request{.method = method,
                      .url = std::format("{}://{}/v2/{}/{}", name.is_on_loopback() ? "http" : "https",
                                         name.registry == kHub ? "registry-1.docker.io" : name.registry,
                                         name.repository, path),
                      .headers = {kAccept},
                      .limit = kLongestCall};
  HttpResponse response = http_->call(request);
  if (response.status != 401) return response;
  request.headers.push_back(authorization(name, response.headers["www-authenticate"]));
  return http_->call(request);
}

const Registries::Answer& Registries::look_up(const std::string& image) {
  if (const auto known = answers_.find(image); known != answers_.end()) return known->second;
  const ImageName name(image);
  Answer answer;
  try {
    if (name.registry == "localhost") bad_environment("it is in no registry");
    HttpResponse response = ask(name, "HEAD", "manifests/" + name.reference);
    answer.is_missing = response.status == 404;
    if (!response.is_good())
      bad_environment("{} {}", name.registry,
                      answer.is_missing ? "has no such image"
                                        : std::format("answered {}; log in to it", response.status));
    answer.digest = response.headers["docker-content-digest"];
  } catch (const Error& error) {
    answer.problem = error.what();
  }
  if (name.has_digest() && !answer.is_missing) answer.digest = name.reference;
  return answers_[image] = std::move(answer);
}

const Json& Registries::configuration(const std::string& image) {
  if (const auto known = configurations_.find(image); known != configurations_.end()) return known->second;
  const ImageName name(image);
  const auto get = [&](const std::string& path) {
    const HttpResponse response = ask(name, "GET", path);
    if (response.is_temporary())
      throw Outage(std::format("{} answered {} about {}", name.registry, response.status, image));
    if (!response.is_good())
      bad_environment("{} answered {} about {}", name.registry, response.status, image);
    return response.json();
  };
  Json manifest = get("manifests/" + look_up(image).digest);
  for (const Json& entry : Json(member(manifest, "manifests"))) {
    const Json& platform = member(entry, "platform");
    if (member(platform, "architecture") == architecture() && member(platform, "os") == "linux")
      manifest = get("manifests/" + text_of(member(entry, "digest")));
  }
  if (!manifest.contains("config"))
    bad_environment("the image {} is not built for linux/{}", image, architecture());
  return configurations_[image] =
             member(get("blobs/" + text_of(member(manifest["config"], "digest"))), "config");
}

std::string architecture() {
  utsname system{};
  uname(&system);
  const std::string machine = system.machine;
  return machine == "x86_64" ? "amd64" : machine == "aarch64" ? "arm64" : machine;
}

}  // namespace cogway::targets
