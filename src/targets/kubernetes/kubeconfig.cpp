#include "targets/kubernetes/kubeconfig.hpp"

#include "base/node.hpp"
#include "base/process.hpp"

namespace cogway::targets::kubernetes {
namespace {

constexpr const char* kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount/";
constexpr Millis kExpiryMargin = 30'000;

// The files merged as kubectl merges them: the first to name something wins. Paths become absolute.
Json read_files(const std::string& files) {
  Json merged = Json::object();
  for (const auto& path : split(files, ':')) {
    auto text = read_file_if_present(path);
    if (!text) continue;
    const Document document(path, std::move(*text), Scalars::Typed);
    if (document.roots().empty()) continue;
    const Node root(document, document.roots().front());
    if (text_at(merged, "current").empty()) merged["current"] = root["current-context"].spelling();
    for (const std::string kind : {"cluster", "user", "context"}) {
      for (const Node& entry : root[kind + "s"].elements()) {
        Json value = entry[kind] ? entry[kind].json() : Json::object();
        for (const auto* field : {"certificate-authority", "client-certificate", "client-key", "tokenFile"}) {
          if (!text_at(value, field).empty())
            value[field] = absolute_path(text_at(value, field), parent_of(path));
        }
        if (const std::string command = text_at(member(value, "exec"), "command"); contains(command, "/"))
          value["exec"]["command"] = absolute_path(command, parent_of(path));
        merged[kind].emplace(entry["name"].spelling(), std::move(value));
      }
    }
  }
  return merged;
}

std::string pem_at(const Json& object, const std::string& field) {
  try {
    if (const std::string data = text_at(object, field + "-data"); !data.empty()) return from_base64(data);
    return text_at(object, field).empty() ? "" : read_file(text_at(object, field));
  } catch (const Error& error) {
    bad_environment("the kubeconfig's {} is unusable: {}", field, error.what());
  }
}

}  // namespace

Login::Login(const Json& options)
    : context_(text_at(options, "context")), namespace_(text_at(options, "namespace")) {
  Strings paths = split(options.value("kubeconfig", caller_variable("KUBECONFIG")), ':');
  if (paths.empty()) paths.emplace_back("~/.kube/config");
  for (auto& path : paths) path = absolute_path(path, current_folder());
  const Json merged = read_files(files_ = join(paths, ":"));
  if (context_.empty()) context_ = text_at(merged, "current");

  if (const std::string host = caller_variable("KUBERNETES_SERVICE_HOST");
      context_.empty() && !host.empty()) {
    const std::string folder = kAccountFolder;
    server_ = std::format("https://{}:{}", contains(host, ":") ? "[" + host + "]" : host,
                          caller_variable("KUBERNETES_SERVICE_PORT"));
    transport_.authority = read_file(folder + "ca.crt");
    token_file_ = folder + "token";
    if (namespace_.empty()) namespace_ = trim(read_file(folder + "namespace"));
    return;
  }
  if (context_.empty())
    bad_environment(
        "{} names no current Kubernetes context. Set $KUBECONFIG, run `kubectl config use-context`, or give "
        "the target a context",
        files_);
  const auto named = [&](const char* kind, const std::string& name) {
    const Json& all = member(merged, kind);
    if (all.contains(name)) return all[name];
    bad_environment("{} has no {} '{}'. {}", files_, kind, excerpt(name),
                    suggest(name, all.is_object() ? keys_of(all.get<Json::object_t>()) : Strings()));
  };
  const Json context = named("context", context_);
  const std::string user = text_at(context, "user");
  read_context(named("cluster", text_at(context, "cluster")), user.empty() ? Json() : named("user", user));
  if (namespace_.empty()) namespace_ = text_at(context, "namespace");
  if (namespace_.empty()) namespace_ = "default";
}

void Login::read_context(const Json& cluster, const Json& user) {
  server_ = text_at(cluster, "server");
  while (server_.ends_with('/')) server_.pop_back();
  if (!contains(server_, "://")) server_.insert(0, "https://");
  transport_ = {.authority = pem_at(cluster, "certificate-authority"),
                .certificate = pem_at(user, "client-certificate"),
                .key = pem_at(user, "client-key"),
                .is_unverified = member(cluster, "insecure-skip-tls-verify") == true,
                .server_name = text_at(cluster, "tls-server-name"),
                .proxy = text_at(cluster, "proxy-url")};
  token_ = text_at(user, "token");
  if (token_.empty()) token_ = text_at(member(member(user, "auth-provider"), "config"), "id-token");
  token_file_ = text_at(user, "tokenFile");
  if (const std::string name = text_at(user, "username"); !name.empty())
    headers_.push_back("Authorization: Basic " + to_base64(name + ":" + text_at(user, "password")));
  if (const std::string other = text_at(user, "as"); !other.empty())
    headers_.push_back("Impersonate-User: " + other);
  for (const Json& group : member(user, "as-groups"))
    headers_.push_back("Impersonate-Group: " + text_of(group));
  plugin_ = member(user, "exec");
  cluster_for_plugin_ = {{"server", server_},
                         {"certificate-authority-data", to_base64(transport_.authority)}};
}

Json Login::address() const {
  return {{"kubeconfig", files_}, {"context", context_}, {"namespace", namespace_}};
}

void Login::run_plugin() {
  Strings command{text_at(plugin_, "command")};
  for (const Json& argument : member(plugin_, "args")) command.push_back(text_of(argument));
  Environment variables = caller_environment();
  for (const Json& variable : member(plugin_, "env"))
    variables[text_at(variable, "name")] = text_at(variable, "value");
  Json question{{"apiVersion", member(plugin_, "apiVersion")},
                {"kind", "ExecCredential"},
                {"spec", {{"interactive", false}}}};
  if (member(plugin_, "provideClusterInfo") == true) question["spec"]["cluster"] = cluster_for_plugin_;
  variables["KUBERNETES_EXEC_INFO"] = dump(question);
  if (!find_program(command.front()))
    bad_environment("the context {} logs in through {}, which is not installed. {}", context_,
                    command.front(), text_at(plugin_, "installHint"));
  const Finished done = run_program(command, variables);
  const Json status = member(Json::parse(done.output, nullptr, false), "status");
  if (done.status != 0 || !status.is_object())
    throw Outage(std::format("{} gave no credentials for the context {}. Log in again{}", command.front(),
                             context_, done.complaint()));
  token_ = text_at(status, "token");
  if (status.contains("clientCertificateData")) {
    transport_.certificate = text_at(status, "clientCertificateData");
    transport_.key = text_at(status, "clientKeyData");
  }
  expires_ = parse_timestamp(text_at(status, "expirationTimestamp")).value_or(INT64_MAX) - kExpiryMargin;
}

void Login::sign(HttpRequest& request) {
  if (!plugin_.is_null() && now() >= expires_) run_plugin();
  if (!token_file_.empty()) token_ = trim(read_file(token_file_));  // It is replaced before it expires.
  request.transport = transport_;
  request.headers.insert(request.headers.end(), headers_.begin(), headers_.end());
  if (!token_.empty()) request.headers.push_back("Authorization: Bearer " + token_);
}

bool Login::renew() {
  // The user may have logged in again, which rewrites the file.
  const std::string before = token_ + transport_.certificate;
  *this = Login(address());
  return !plugin_.is_null() || token_ + transport_.certificate != before;
}

}  // namespace cogway::targets::kubernetes
