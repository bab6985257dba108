#include "plan/command.hpp"

#include "base/error.hpp"

namespace cogway::plan {
namespace {

using ReferenceKind = Reference::Kind;

// Schema 2.0.0 wraps each value by its type, and holds the rest as text.
Json typed_value(const Json& value, Type type) {
  if (type == Type::Integer) return {{"intValue", dump(value)}};
  if (type == Type::Double) return {{"doubleValue", value}};
  return {{"stringValue", text_of(value)}};
}

std::string metadata_text(const Json& metadata, const Reference& reference) {
  if (reference.key.empty()) return dump(metadata);
  if (!metadata.contains(reference.key)) {
    bad_input("the metadata of '{}' has no key '{}'. {}", reference.name, reference.key,
              suggest(reference.key, keys_of(metadata.get_ref<const Json::object_t&>())));
  }
  return text_of(metadata[reference.key]);
}

std::string fixed_word(const Reference& reference) {
  return std::format("\x01{}:{}:{}\x01", static_cast<int>(reference.kind), reference.name, reference.key);
}

class CommandWriter {
 public:
  // Without a layout, the command is portable.
  CommandWriter(const Job& job, const Layout* layout) : job_(job), layout_(layout) {}

  Command write() {
    const Filler filler = [this](const Reference& reference) { return fill(reference); };
    command_.inputs = job_.inputs;
    for (const auto& [name, shape] : job_.late_inputs) command_.inputs[name] = shape->fill(filler);
    names_parameters_ = layout_ == nullptr;
    for (const auto& argument : job_.program().command) argument.fill(command_.inputs, filler, command_.argv);
    if (job_.applies_environment) {
      for (const auto& [name, value] : job_.program().environment)
        command_.environment[name] = value.fill(filler);
    }
    command_.working_folder = job_.program().working_folder.fill(filler);
    for (const auto& [name, port] : job_.component().outputs) {
      if (port.fallback) command_.constant_outputs[name] = port.fallback->fill(filler);
    }
    return std::move(command_);
  }

 private:
  std::string fill(const Reference& reference) {
    if (reference.kind == ReferenceKind::Parameter) {
      const Value value = value_named(command_.inputs, reference.name);
      const bool is_named = names_parameters_ && job_.component().inputs.contains(reference.name);
      if (value && !is_unknown(value)) return is_named ? fixed_word(reference) : text_of(*value);
    }
    if (!reference.needs_files()) return job_.fill(reference);
    if (layout_ == nullptr) return fixed_word(reference);
    if (reference.kind >= ReferenceKind::OutputUri && reference.kind <= ReferenceKind::ExecutorOutputFile)
      command_.uses_folder = true;
    switch (reference.kind) {
      case ReferenceKind::InputUri: return first_input(reference.name).uri;
      case ReferenceKind::InputPath: return path_of(first_input(reference.name).uri);
      case ReferenceKind::InputMetadata:
        return metadata_text(first_input(reference.name).metadata, reference);
      case ReferenceKind::InputList: return dump(describe(inputs(reference.name), ""));
      case ReferenceKind::OutputMetadata: return metadata_text(output(reference.name).metadata, reference);
      case ReferenceKind::OutputList: return dump(describe({output(reference.name)}, ""));
      case ReferenceKind::OutputParameterFile: return layout_->parameter_path(reference.name);
      case ReferenceKind::ExecutorInput: return dump(executor_input());
      case ReferenceKind::ExecutorOutputFile: return layout_->executor_output_path();
      case ReferenceKind::OutputPath: return path_of(layout_->artifact_uri(reference.name));
      case ReferenceKind::JobNumber: return job_.number();
      case ReferenceKind::GpuCount: return std::to_string(layout_->gpu_count);
      case ReferenceKind::NodeRank: return std::to_string(job_.rank);
      case ReferenceKind::NodeAddress: return layout_->address_of(reference.name);
      case ReferenceKind::NodePort: return layout_->port_of(reference.name);
      default: return output(reference.name).uri;
    }
  }

  Artifacts inputs(const std::string& name) const {
    const Value value = value_named(job_.inputs, name);
    auto artifacts = value ? value->get<Artifacts>() : Artifacts();
    for (auto& artifact : artifacts) {
      if (const auto moved = layout_->moved.find(artifact.uri); moved != layout_->moved.end()) {
        artifact.uri = moved->second;
      }
    }
    return artifacts;
  }

  Artifact first_input(const std::string& name) const {
    const Artifacts artifacts = inputs(name);
    if (artifacts.empty()) {
      bad_input("the artifact '{}' was not given, but a placeholder needs it. Use dsl.IfPresentPlaceholder",
                name);
    }
    return artifacts.front();
  }

  Artifact output(const std::string& name) const {
    const Port& port = job_.component().outputs.at(name);
    return {.name = name,
            .uri = layout_->artifact_uri(name),
            .type = port.artifact_type,
            .metadata = port.metadata.is_object() ? port.metadata : Json::object()};
  }

  static Json describe(const Artifacts& artifacts, const std::string& uri_prefix) {
    Json list = Json::array();
    for (const auto& artifact : artifacts) {
      Json& entry = list.emplace_back();
      entry["name"] = artifact.name;
      entry["uri"] = is_remote(artifact.uri) ? artifact.uri : uri_prefix + artifact.uri;
      entry["type"]["schemaTitle"] = artifact.type;
      entry["metadata"] = artifact.metadata;
    }
    return list;
  }

  Json executor_input() const {
    Json message;
    Json& given = message["inputs"] = Json::object();
    for (const auto& [name, port] : job_.component().inputs) {
      const Value value = value_named(command_.inputs, name);
      if (!value) continue;
      if (port.is_artifact()) {
        given["artifacts"][name]["artifacts"] = describe(inputs(name), layout_->uri_prefix);
        continue;
      }
      // The executor casts nothing, so a float must look like one.
      given["parameterValues"][name] =
          port.type == Type::Double && value->is_number() ? Json(value->get<double>()) : *value;
      if (job_.program().typed_parameters) given["parameters"][name] = typed_value(*value, port.type);
    }
    Json& wanted = message["outputs"];
    wanted["outputFile"] = layout_->executor_output_path();
    for (const auto& [name, port] : job_.component().outputs) {
      if (port.is_artifact()) {
        wanted["artifacts"][name]["artifacts"] = describe({output(name)}, layout_->uri_prefix);
      } else {
        wanted["parameters"][name]["outputFile"] = layout_->parameter_path(name);
      }
    }
    return message;
  }

  const Job& job_;
  const Layout* layout_;
  Command command_;
  bool names_parameters_ = false;  // Instead of giving their values, which `inputs` has.
};

}  // namespace

std::string Layout::artifact_path(std::string_view name) const {
  return folder + "/" + file_name_for(name);
}

std::string Layout::artifact_uri(std::string_view name) const {
  return folder_uri.empty() ? artifact_path(name) : folder_uri + "/" + file_name_for(name);
}

std::string Layout::parameter_path(std::string_view name) const {
  return folder + "/." + file_name_for(name) + ".parameter";
}

std::string Layout::executor_output_path() const {
  return folder + "/.executor_output.json";
}

Command make_command(const Job& job, const Layout& layout) {
  return CommandWriter(job, &layout).write();
}

Strings known_words(const Job& job) {
  const Filler filler = [&](const Reference& reference) {
    const Value value =
        reference.kind == ReferenceKind::Parameter ? value_named(job.inputs, reference.name) : nullptr;
    return value && !is_unknown(value) ? text_of(*value) : "";
  };
  Strings words;
  for (const auto& argument : job.program().command)
    argument.visit([&](const Text& text) { words.push_back(text.fill(filler)); });
  for (const auto& entry : job.program().environment) words.push_back(entry.second.fill(filler));
  for (const auto& [name, port] : job.component().inputs) {
    const Value value = value_named(job.inputs, name);
    if (value && !is_unknown(value) && value->is_string() && job.members.empty() && !job.member.program)
      words.push_back(text_of(*value));
  }
  return words;
}

Command make_portable_command(const Job& job) {
  return CommandWriter(job, nullptr).write();
}

}  // namespace cogway::plan
