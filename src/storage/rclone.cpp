#include "storage/rclone.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "plan/artifact.hpp"
#include "storage/content.hpp"

namespace cogway::storage {
namespace {

constexpr int kFolderNotFound = 3;  // rclone's exit status.
constexpr const char* kGoogleBackend = ":gcs,env_auth,bucket_policy_only:";
constexpr Millis kLongestOutage = 600'000;

std::atomic<bool> has_answered = false;

std::string in_quotes(std::string_view value) {
  return "'" + replace_all(value, "'", "''") + "'";
}

std::string first_set(const Strings& names) {
  for (const auto& name : names) {
    if (std::string value = caller_variable(name); !value.empty()) return value;
  }
  return "";
}

std::string in_home(const std::string& path) {
  return caller_variable("HOME") + "/" + path;
}

std::string s3_at(const std::string& endpoint, const std::string& region) {
  return std::format(
      ":s3,env_auth,provider={}{}:", endpoint.empty() ? "AWS" : "Other,endpoint=" + in_quotes(endpoint),
      region.empty() ? "" : ",region=" + in_quotes(region));
}

std::optional<std::string> s3_backend(bool needs_endpoint) {
  const bool has_credentials = !first_set({"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE",
                                           "AWS_WEB_IDENTITY_TOKEN_FILE"})
                                    .empty() ||
                               exists(in_home(".aws/credentials")) || exists(in_home(".aws/config"));
  const std::string endpoint = first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (!has_credentials || (needs_endpoint && endpoint.empty())) return std::nullopt;
  return s3_at(endpoint, first_set({"AWS_REGION", "AWS_DEFAULT_REGION"}));
}

// The files that SkyPilot has its users set up.
std::optional<std::string> r2_backend() {
  const auto account = read_file_if_present(in_home(".cloudflare/accountid"));
  const std::string credentials = in_home(".cloudflare/r2.credentials");
  if (!account || !exists(credentials)) return std::nullopt;
  return std::format(":s3,env_auth,provider=Cloudflare,profile=r2,shared_credentials_file={},endpoint={}:",
                     in_quotes(credentials),
                     in_quotes(std::format("https://{}.r2.cloudflarestorage.com", trim(*account))));
}

std::optional<std::string> google_backend() {
  if (caller_variable("GOOGLE_APPLICATION_CREDENTIALS").empty() &&
      !exists(in_home(".config/gcloud/application_default_credentials.json")))
    return std::nullopt;
  return kGoogleBackend;
}

bool is_configured(const std::string& name) {
  static const Strings names =
      find_program("rclone") ? split(ask_rclone({"listremotes"}).output, '\n') : Strings();
  return std::ranges::find(names, name) != names.end();
}

std::optional<std::string> backend_of(const std::string& scheme) {
  if (is_configured(scheme + ":")) return scheme + ":";
  if (scheme == "gs") return is_configured("gcs:") ? "gcs:" : google_backend();
  if (scheme == "s3" || scheme == "minio") return s3_backend(scheme == "minio");
  return scheme == "r2" ? r2_backend() : std::nullopt;
}

[[noreturn]] void cannot_list(const std::string& place, const std::string& errors) {
  bad_environment("cannot list {}: {}{}", place, cause_in(errors),
                  is_refusal(errors) ? " (check this machine's credentials for it)" : "");
}

Finished list_top(const std::string& uri) {
  Finished listed = ask_rclone({"lsf", "--max-depth=1", "--", require_remote(uri)});
  if (listed.status != 0 && listed.status != kFolderNotFound) cannot_list(uri, listed.errors);
  return listed;
}

}  // namespace

std::optional<std::string> remote_of(const std::string& uri) {
  if (!plan::is_remote(uri) || !find_program("rclone")) return std::nullopt;
  const size_t colon = uri.find("://");
  std::string path = uri.substr(colon + 3);
  while (path.ends_with('/')) path.pop_back();
  const auto backend =
      path.empty() || path.starts_with('/') ? std::nullopt : backend_of(uri.substr(0, colon));
  return backend ? std::optional(*backend + path) : std::nullopt;
}

std::string require_remote(const std::string& uri) {
  if (auto remote = remote_of(uri)) return std::move(*remote);
  const std::string fix =
      find_program("rclone")
          ? std::format("Set up the store's usual credentials or an rclone remote named '{}'",
                        uri.substr(0, uri.find(':')))
          : "Install rclone";
  bad_environment(
      "the bucket {0} cannot be reached from this machine. {1}, or let a folder stand in with --bucket "
      "{0}=FOLDER",
      excerpt(plan::bucket_of(uri), 100), fix);
}

std::optional<std::string> remote_elsewhere(const std::string& uri, const Environment& variables) {
  const auto given_or_ours = [&](const Strings& names) {
    const auto given =
        std::ranges::find_if(names, [&](const auto& name) { return variables.contains(name); });
    return given != names.end() ? variables.at(*given) : first_set(names);
  };
  const std::string scheme = uri.substr(0, uri.find("://"));
  std::string path = uri.substr(scheme.size() + 3);
  while (path.ends_with('/')) path.pop_back();
  if (scheme == "gs") return kGoogleBackend + path;
  std::string endpoint = given_or_ours({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (const auto account = read_file_if_present(in_home(".cloudflare/accountid")); scheme == "r2" && account)
    endpoint = std::format("https://{}.r2.cloudflarestorage.com", trim(*account));
  if (scheme != "s3" && (endpoint.empty() || (scheme != "minio" && scheme != "r2"))) return std::nullopt;
  return s3_at(endpoint, given_or_ours({"AWS_REGION", "AWS_DEFAULT_REGION"})) + path;
}

const Environment& rclone_environment() {
  static const Environment environment = [] {
    Environment variables = caller_environment();
    // Some releases refuse to start with this variable, and have one of their own for it.
    if (auto bundle = variables.extract("AWS_CA_BUNDLE"))
      variables.try_emplace("RCLONE_CA_CERT", bundle.mapped());
    variables["RCLONE_ASK_PASSWORD"] = "false";
    return variables;
  }();
  return environment;
}

Strings transfer_command(const std::string& verb, const std::string& from, const std::string& to) {
  // Whoever may only use a bucket must not be asked to create it.
  Strings command{"rclone",
                  verb,
                  "--copy-links",
                  "--transfers=8",
                  "--fast-list",
                  "--s3-no-check-bucket",
                  "--stats=5s",
                  "--stats-one-line",
                  "--stats-log-level=NOTICE",
                  "--log-format=",
                  "--",
                  from,
                  to};
  // It would say in every log that it has no configuration file.
  if (from.starts_with(':') || to.starts_with(':')) command.insert(command.begin() + 2, "--config=");
  return command;
}

Finished ask_rclone(Strings arguments, const Environment& environment) {
  arguments.insert(arguments.begin(), {"rclone", "--retries=1", "--low-level-retries=3", "--contimeout=10s",
                                       "--timeout=60s", "--log-format="});
  return run_program(arguments, environment);
}

std::string cause_in(std::string_view errors) {
  const Strings lines = split(errors, '\n');
  const auto last = std::find_if(lines.rbegin(), lines.rend(),
                                 [](const std::string& line) { return contains(line, "Failed to"); });
  std::string_view cause = last != lines.rend() ? *last : trim(errors);
  // Before the server's own words come ids that mean nothing to a user.
  if (const size_t at = cause.rfind("api error "); at != std::string_view::npos) cause.remove_prefix(at + 10);
  return excerpt(cause, 400);
}

bool is_refusal(std::string_view errors) {
  if (contains(errors, "symlink: ") || contains(errors, "permission denied")) return true;  // Of local files.
  return std::ranges::any_of(Strings{"AccessDenied", "Forbidden", "forbidden", "NoSuchBucket",
                                     "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"},
                             [&](const auto& word) { return contains(errors, word); });
}

Listing list_remote(const std::string& remote, const Environment& environment) {
  const auto ask = [&](Strings arguments) {
    arguments.insert(arguments.end(), {"--use-server-modtime", "--no-mimetype", "--", remote});
    const Finished listed = ask_rclone(std::move(arguments), environment);
    if (listed.status != 0 && listed.status != kFolderNotFound)
      cannot_list(remote.substr(remote.rfind(':') + 1), listed.errors);
    has_answered = true;
    return listed.status == 0 ? parse_foreign_json(listed.output) : Json();
  };
  const Json files = ask({"lsjson", "--recursive", "--files-only", "--fast-list", "--hash-type=MD5"});
  Listing listing{.has_bucket = files.is_array(), .files = files.size(), .signature = std::string(kAbsent)};
  if (files.empty()) return listing;
  // A file lists as a folder would that holds only a file of its own name.
  listing.is_file = files.size() == 1 && remote.ends_with("/" + text_of(files[0]["Path"])) &&
                    member(ask({"lsjson", "--stat"}), "IsDir") == false;
  std::map<std::string, std::string> states;
  for (const Json& file : files) {
    const Json& checksum = member(member(file, "Hashes"), "md5");
    states[listing.is_file ? "" : text_of(file["Path"])] =
        dump(file["Size"]) + dump(checksum.is_null() ? file["ModTime"] : checksum);
    listing.bytes += file["Size"].get<int64_t>();
  }
  listing.signature = hash_of(dump(states));
  return listing;
}

Listing list_patiently(const std::string& remote) {
  for (const Millis deadline = now() + kLongestOutage;; sleep(1)) {
    try {
      return list_remote(remote);
    } catch (const Error& error) {
      if (!has_answered || is_refusal(error.what()) || now() > deadline) throw;
    }
    throw_if_interrupted();
  }
}

bool bucket_exists(const std::string& uri) {
  const bool is_there = list_top(uri).status == 0;
  has_answered = true;
  return is_there;
}

bool holds_anything(const std::string& uri) {
  return !list_top(uri).output.empty();
}

std::string download_path(const std::string& downloads, const std::string& uri, const Listing& listing) {
  std::string_view place = uri;
  while (place.ends_with('/')) place.remove_suffix(1);
  // The last name stays, since programs go by a file's extension.
  return std::format("{}/{}/{}", downloads, Hasher().field(place).field(listing.signature).hex(),
                     file_name_for(place.substr(place.rfind('/') + 1)));
}

}  // namespace cogway::storage
