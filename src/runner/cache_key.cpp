#include "runner/cache_key.hpp"

#include "base/hash.hpp"
#include "plan/artifact.hpp"
#include "plan/command.hpp"
#include "storage/sibling_files.hpp"
#include "store/runs.hpp"

namespace cogway::runner {
namespace {

// Changing it retires every stored result.
constexpr std::string_view kKeyVersion = "2";
constexpr size_t kLongestShownValue = 80;
constexpr size_t kLongestStoredParameter = 4096;

// A whole number reaches a float parameter as a float, which is not the same input as an integer.
std::string typed_text(const Json& value, plan::Type type) {
  return type == plan::Type::Double && value.is_number_integer() ? dump(value) + ".0" : dump(value);
}

void hash_command(const plan::Job& process, const plan::Command& command, Hasher& hasher) {
  const plan::Program& program = process.program();
  hasher.field(program.uses_entrypoint ? "entrypoint" : "command").field(std::to_string(command.argv.size()));
  for (const auto& argument : command.argv) hasher.field(argument);
  hasher.field(process.member.name).field(command.working_folder);
  for (const auto& [name, value] : command.constant_outputs) hasher.field(name).field(dump(*value));
  for (const auto* paths : {&program.fixed_inputs, &program.fixed_outputs}) {
    for (const auto& fixed : *paths) hasher.field(fixed.port).field(fixed.path.fill(process.filler()));
  }
  for (const auto& attachment : program.attachments)
    hasher.field(std::to_string(static_cast<int>(attachment.kind)))
        .field(attachment.source)
        .field(attachment.target);
}

}  // namespace

std::string make_key_part(std::string text) {
  return text.size() <= kLongestShownValue ? std::move(text) : "#" + hash_of(text);
}

std::string CacheKey::hash() const {
  Hasher hasher;
  hasher.field(kKeyVersion);
  if (!custom.empty()) return hasher.field(custom).field(own.at("outputs")).hex();
  for (const Parts* parts : {&own, &outside}) {
    hasher.field("");
    for (const auto& [name, value] : *parts) hasher.field(name).field(value);
  }
  return hasher.hex();
}

std::string CacheKey::to_text() const {
  Json json;
  json["own"] = own;
  json["outside"] = outside;
  if (!imported_uris.empty()) json["imported_uris"] = imported_uris;
  if (!custom.empty()) json["custom"] = custom;
  return dump(json);
}

CacheKey CacheKey::from_text(const std::string& text) {
  const Json json = store::stored_json(text);
  return {json.value("own", Parts()), json.value("outside", Parts()), json.value("imported_uris", ""),
          json.value("custom", "")};
}

void visit_input_artifacts(const plan::Call& call,
                           const std::function<void(const std::string&, const Json&)>& visit) {
  for (const auto& [name, port] : call.component().inputs) {
    const plan::Value value = port.is_artifact() ? plan::value_named(call.inputs, name) : nullptr;
    if (!value) continue;
    for (const Json& artifact : *value) visit(name, artifact);
  }
}

CacheKey own_key(const plan::Job& job) {
  CacheKey key;
  const plan::Command command = plan::make_portable_command(job);
  // A step that writes to the run's workspace by its fixed name has done nothing for the next run.
  bool names_workspace = false;
  const auto watch = [&](const std::string& text) -> const std::string& {
    names_workspace = names_workspace || contains(text, "/kfp-workspace");
    return text;
  };

  Hasher arguments;
  for (const plan::Job& process : job.processes()) {
    const plan::Command own = job.members.empty() ? command : plan::make_portable_command(process);
    hash_command(process, own, arguments);
    for (const auto& argument : own.argv) watch(argument);
    for (const auto& [name, value] : own.environment) {
      std::string& part = key.own["variable " + name];
      part = "#" + hash_of(part + watch(value));
    }
  }
  key.own["command"] = "#" + arguments.hex();
  for (const auto& [name, port] : job.component().inputs) {
    const plan::Value value = plan::value_named(command.inputs, name);
    if (!value || port.is_artifact()) continue;
    key.own["parameter " + name] = make_key_part(watch(typed_text(*value, port.type)));
  }
  if (names_workspace) key.own["workspace"] = "#" + hash_of(job.run->workspace);

  std::map<std::string, Hasher> inputs;
  visit_input_artifacts(job, [&](const std::string& name, const Json& json) {
    const auto artifact = json.get<plan::Artifact>();
    inputs[name]
        .field(artifact.type)
        .field(dump(artifact.metadata))
        .field(artifact.is_external() ? "" : artifact.digest);
    if (json.contains(storage::kSiblingDigestKey))
      inputs[name].field(text_of(json[storage::kSiblingDigestKey]));
    if (artifact.is_external()) key.imported_uris = hash_of(key.imported_uris + artifact.uri);
  });
  for (const auto& [name, hasher] : inputs) key.own["input " + name] = "#" + hasher.hex();

  Hasher outputs;
  for (const auto& [name, port] : job.component().outputs) {
    outputs.field(name)
        .field(describe(port.type))
        .field(port.artifact_type)
        .field(port.metadata.is_null() ? "" : dump(port.metadata));
  }
  key.own["outputs"] = "#" + outputs.hex();
  if (const uint64_t after = job.after.value_or(0); after != 0)
    key.own["after"] = std::format("#{:016x}", after);
  if (!job.task->cache_key.empty()) key.custom = job.component().name + ": " + job.task->cache_key;
  return key;
}

std::string parameters_text(const plan::Call& call) {
  Json parameters = Json::object();
  for (const auto& [name, port] : call.component().inputs) {
    const plan::Value value = plan::value_named(call.inputs, name);
    if (!value || port.is_artifact()) continue;
    // This copy is for people. A large value, passed to every iteration of a loop, would swell the store.
    const std::string text = text_of(*value);
    parameters[name] =
        text.size() <= kLongestStoredParameter ? *value : Json(excerpt(text, kLongestStoredParameter));
  }
  return dump(parameters);
}

}  // namespace cogway::runner
