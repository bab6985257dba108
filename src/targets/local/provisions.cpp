#include "targets/local/provisions.hpp"

#include "base/hash.hpp"
#include "base/secrets.hpp"

namespace cogway::targets::local {
namespace {

std::string field_value(std::string_view path, const plan::Job& job) {
  for (const std::string kind : {"labels", "annotations"}) {
    if (!consume(path, "metadata." + kind + "['") || !path.ends_with("']")) continue;
    const std::string_view key = path.substr(0, path.size() - 2);
    const Json& value = member(member(member(job.pod, "metadata"), kind), key);
    if (value.is_null() && key == "pipeline/runid") return job.run->id;
    return value.is_null() ? "" : text_of(value);
  }
  if (path == "metadata.name") return job.pod_name();
  if (path == "metadata.uid") return job.step_id();
  if (path == "metadata.namespace" || path == "spec.serviceAccountName") return "default";
  if (path == "spec.nodeName") return "localhost";
  if (path.starts_with("status.podIP") || path.starts_with("status.hostIP")) return "127.0.0.1";
  bad_input("the pod field '{}' has no value off Kubernetes", excerpt(path));
}

// A file's last line ends with a newline that is no part of a token.
std::string as_variable(std::string value, const ValueSource& source) {
  const bool is_file = source.kind == ValueSource::Kind::File || source.kind == ValueSource::Kind::Content;
  while (is_file && (value.ends_with('\n') || value.ends_with('\r'))) value.pop_back();
  return value;
}

class Provider {
 public:
  Provider(const plan::Job& job, const Settings& settings, Findings& findings)
      : job_(job), settings_(settings), findings_(findings) {}

  Provisions provide() {
    for (const auto& source : member(job_.pod, "envFrom")) attempt([&] { add_pod_variables(source); });
    for (const auto& variable : member(job_.pod, "env")) attempt([&] { add_pod_variable(variable); });
    for (const auto& entry : settings_.variables)
      attempt([&] { add_variable(entry.first, entry.second, false); });
    for (const auto& entry : settings_.secrets)
      attempt([&] { add_variable(entry.first, entry.second, true); });
    for (const auto& mount : member(job_.pod, "volumeMounts")) {
      for (const auto& volume : member(job_.pod, "volumes")) {
        if (member(volume, "name") == member(mount, "name")) attempt([&] { add_volume(volume, mount); });
      }
    }
    for (const auto& entry : settings_.marked_secrets)
      attempt([&] { add_marked_secret(entry.first, entry.second); });
    return std::move(provisions_);
  }

 private:
  template <typename Add>
  void attempt(Add add) {
    findings_.attempt(job_.path, add);
  }

  void add_variable(const std::string& name, const ValueSource& source, bool is_secret,
                    const std::string& origin = "given") {
    const std::string value =
        as_variable(source.require((is_secret ? "the secret " : "the variable ") + name), source);
    is_secret = is_secret || looks_like_secret(name, value);
    provisions_.variables[name] = value;
    if (is_secret) provisions_.secrets.push_back(value);
    provisions_.identity[(is_secret ? "secret " : "variable ") + name] =
        is_secret ? origin : "#" + hash_of(value);
  }

  void add_marked_secret(const std::string& label, const ValueSource& source) {
    const std::string value = as_variable(source.require("the secret " + variable_of_label(label)), source);
    provisions_.secrets.push_back(provisions_.marked_secrets[secret_marker(label)] = value);
  }

  void add_pod_variables(const Json& source) {
    const bool is_secret = source.contains("secretRef");
    const Json& reference = member(source, is_secret ? "secretRef" : "configMapRef");
    const std::string owner = text_of(member(reference, "name"));
    const ValueSources* keys = find(owner, is_secret);
    if (keys == nullptr && member(reference, "optional") == true) return;
    if (keys == nullptr) {
      bad_environment(
          "its variables come from the {} '{}', which is not defined. Add it under kubernetes.{} in "
          "cogway.yaml",
          is_secret ? "secret" : "config map", owner, is_secret ? "secrets" : "config_maps");
    }
    const Json& prefix = member(source, "prefix");
    for (const auto& [key, value] : *keys)
      add_variable((prefix.is_null() ? "" : text_of(prefix)) + key, value, is_secret, owner + "/" + key);
  }

  void add_pod_variable(const Json& variable) {
    const std::string name = text_of(member(variable, "name"));
    const Json& from = member(variable, "valueFrom");
    if (from.contains("fieldRef")) {
      add_variable(name, {.text = field_value(text_of(member(from["fieldRef"], "fieldPath")), job_)}, false);
      return;
    }
    if (from.contains("resourceFieldRef"))
      bad_environment(
          "the variable {0} comes from a resourceFieldRef, which takes Kubernetes. Give it a value", name);
    const bool is_secret = from.contains("secretKeyRef");
    const Json& reference = member(from, is_secret ? "secretKeyRef" : "configMapKeyRef");
    const std::string owner = text_of(member(reference, "name"));
    const std::string key = text_of(member(reference, "key"));
    if (settings_.secrets.contains(name) || (!is_secret && settings_.variables.contains(name))) return;
    const ValueSources* keys = find(owner, is_secret);
    if (keys != nullptr && keys->contains(key)) {
      add_variable(name, keys->at(key), is_secret, owner + "/" + key);
    } else if (member(reference, "optional") != true) {
      bad_environment(
          "the variable {0} needs the key '{1}' of the {2} '{3}'. Pass {4} {0}, or add it under "
          "kubernetes.{5} in cogway.yaml",
          name, key, is_secret ? "secret" : "config map", owner, is_secret ? "--secret" : "--env",
          is_secret ? "secrets" : "config_maps");
    }
  }

  void add_volume(const Json& source, const Json& mount) {
    Volume volume{.target = absolute_path(text_of(member(mount, "mountPath")), "/"),
                  .sub_path = mount.value("subPath", ""),
                  .name = text_of(member(mount, "name")),
                  .is_read_only = member(mount, "readOnly") == true};
    if (volume.target == "/" || !is_inside(absolute_path(volume.sub_path, "/volume"), "/volume")) {
      bad_input("cannot mount '{}' at {}. Mount below /, and keep subPath within the volume", volume.sub_path,
                volume.target);
    }
    std::string identity = "empty";
    if (const Json& claim = member(source, "persistentVolumeClaim"); !claim.is_null()) {
      volume.kind = Volume::Kind::Claim;
      volume.claim = text_of(member(claim, "claimName"));
      identity = "claim " + volume.claim + "/" + volume.sub_path;
    } else if (source.contains("secret") || source.contains("configMap")) {
      identity = read_files(source, volume);
    } else if (source.contains("hostPath") || source.contains("nfs")) {
      volume.kind = Volume::Kind::Folder;
      identity = volume.folder =
          source.contains("nfs") ? folder_for_share(source["nfs"]) : host_path(source["hostPath"]);
    } else if (source.size() > 1 && !source.contains("emptyDir") && !source.contains("ephemeral")) {
      bad_environment(
          "the volume '{}' is of a kind that takes a cluster. Use a claim, a hostPath or an emptyDir",
          excerpt(volume.name));
    } else {
      volume.in_memory = member(member(source, "emptyDir"), "medium") == "Memory";
    }
    if (volume.in_memory && volume.target == "/dev/shm") {
      provisions_.has_shared_memory = true;
      const auto limit = parse_quantity(text_of(member(source["emptyDir"], "sizeLimit")));
      provisions_.shared_memory_limit = static_cast<int64_t>(limit.value_or(0));
      return;
    }
    provisions_.identity["volume at " + volume.target] = identity;
    provisions_.volumes.push_back(std::move(volume));
  }

  std::string folder_for_share(const Json& share) const {
    const std::string name =
        text_of(member(share, "server")) + ":" + absolute_path(text_of(member(share, "path")), "/");
    const auto folder = settings_.nfs.find(name);
    if (folder == settings_.nfs.end())
      bad_environment(
          "it mounts the NFS share {0}. Name the folder that holds it here, or stands for it, with --nfs "
          "{0}=FOLDER",
          excerpt(name, 200));
    return folder->second;
  }

  static std::string host_path(const Json& volume) {
    std::string path = absolute_path(text_of(member(volume, "path")), "/");
    if (!exists(path))
      bad_environment("it mounts the hostPath {}, which this machine lacks. Create it", path);
    return path;
  }

  std::string read_files(const Json& source, Volume& volume) {
    const bool is_secret = source.contains("secret");
    const Json& reference = source[is_secret ? "secret" : "configMap"];
    const std::string name = text_of(member(reference, is_secret ? "secretName" : "name"));
    const std::string what = std::format("the {} '{}'", is_secret ? "secret" : "config map", name);
    volume.kind = Volume::Kind::Files;
    volume.is_read_only = true;
    volume.in_memory = is_secret;  // So that it never reaches a disk.
    const ValueSources* keys = find(name, is_secret);
    if (keys == nullptr) {
      if (member(reference, "optional") == true) return "absent";
      bad_environment("{} is mounted at {}, but is not defined. Add it under kubernetes.{} in cogway.yaml",
                      what, volume.target, is_secret ? "secrets" : "config_maps");
    }
    Hasher hasher;
    for (const auto& [key, value_source] : *keys) {
      const std::string& value = volume.files[key] =
          value_source.require(std::format("the key '{}' of {}", key, what));
      hasher.field(key).field(is_secret ? name : value);
      if (is_secret) provisions_.secrets.push_back(value);
    }
    if (reference.contains("items")) volume.files = chosen_files(reference["items"], volume.files, what);
    return "#" + hasher.hex();
  }

  static std::map<std::string, std::string> chosen_files(const Json& items,
                                                         const std::map<std::string, std::string>& all,
                                                         const std::string& what) {
    std::map<std::string, std::string> files;
    for (const auto& item : items) {
      const std::string key = text_of(member(item, "key"));
      if (!all.contains(key))
        bad_environment("{} has no key '{}'. {}", what, excerpt(key), suggest(key, keys_of(all)));
      files[absolute_path("./" + text_of(member(item, "path")), "/").substr(1)] = all.at(key);
    }
    return files;
  }

  const ValueSources* find(const std::string& name, bool is_secret) const {
    const auto& all = is_secret ? settings_.kubernetes_secrets : settings_.config_maps;
    const auto found = all.find(name);
    return found == all.end() ? nullptr : &found->second;
  }

  const plan::Job& job_;
  const Settings& settings_;
  Findings& findings_;
  Provisions provisions_;
};

}  // namespace

Provisions provide_for(const plan::Job& job, const Settings& settings, Findings& findings) {
  return Provider(job, settings, findings).provide();
}

Provisions require_provisions(const plan::Job& job, const Settings& settings) {
  Findings findings;
  Provisions provisions = provide_for(job, settings, findings);
  if (findings.has_errors()) throw Error(findings.all().front().blame, findings.all().front().message);
  return provisions;
}

void report_unused_settings(const plan::Job& job, bool is_container, Findings& findings) {
  const auto note = [&](std::string_view setting, std::string_view where) {
    findings.note(Blame::Input, job.path,
                  std::format("the Kubernetes setting {} has no meaning {}", setting, where));
  };
  for (const auto* setting : {"nodeSelector", "tolerations", "affinity", "imagePullSecrets"}) {
    if (job.pod.contains(setting)) note(setting, "off Kubernetes");
  }
  for (const auto* group : {"spec", "container"}) {
    for (const auto& entry : member(job.pod, group).items())
      note(entry.key() == "resources" ? "ephemeral-storage" : entry.key(), "off Kubernetes");
  }
  if (job.pod.contains("metadata")) note("podMetadata", "here, except to fieldPathAsEnv");
  for (const auto* setting : {"securityContext", "imagePullPolicy"}) {
    if (!is_container && job.pod.contains(setting)) note(setting, "for a step on the host");
  }
  if (const Json& security = member(job.pod, "securityContext"); is_container && security.is_object()) {
    for (const auto& entry : security.items()) {
      if (!entry.key().starts_with("runAs"))
        note("securityContext." + entry.key(),
             "here; containers.arguments in cogway.yaml can ask the engine for it");
    }
  }
  for (const auto& volume : member(job.pod, "volumes")) {
    if (volume.contains("ephemeral") || member(volume, "emptyDir").contains("sizeLimit")) {
      note("for a volume's size", "here, except for a container's /dev/shm");
    }
  }
  for (const auto* setting : {"initContainers", "resourceClaims", "extendedResources"}) {
    if (member(job.pod, setting).empty()) continue;
    findings.error(
        Error(Blame::Environment,
              std::format("the Kubernetes setting {} ({}) cannot be honoured off Kubernetes. Remove it",
                          setting, excerpt(dump(job.pod[setting])))),
        job.path);
  }
  if (!is_container && (job.resources.memory_limit > 0 || job.resources.millicpu_limit > 0)) {
    findings.note(Blame::Environment, job.path,
                  "on the host, CPU and memory limits decide when a step starts but are not enforced");
  }
}

std::string claim_folder(const std::string& name, const Settings& settings, const store::Home& home) {
  const auto named = settings.claims.find(name);
  return named != settings.claims.end() ? named->second : home.claims() + "/" + file_name_for(name);
}

}  // namespace cogway::targets::local
