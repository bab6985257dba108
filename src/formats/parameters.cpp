#include "formats/parameters.hpp"

#include <set>

#include "base/files.hpp"
#include "base/node.hpp"
#include "formats/source.hpp"
#include "plan/artifact.hpp"

namespace cogway::formats {
namespace {

using plan::Port;
using plan::Type;

plan::Artifact artifact_from(const Json& given, const std::string& name, const Port& port,
                             const std::string& base) {
  const Json& uri = given.is_object() ? member(given, "uri") : given;
  const Json& metadata = member(given, "metadata");
  if (!uri.is_string() || text_of(uri).empty() || !(metadata.is_null() || metadata.is_object())) {
    bad_input("needs a path or URI, or a map with 'uri' and 'metadata'");
  }
  plan::Artifact artifact{.name = name, .uri = text_of(uri), .type = port.artifact_type};
  if (metadata.is_object()) artifact.metadata = metadata;
  if (artifact.uri.starts_with("file://")) artifact.uri.erase(0, 7);
  if (!plan::is_remote(artifact.uri)) {
    artifact.uri = absolute_path(artifact.uri, base);
    if (!exists(artifact.uri))
      bad_environment("names {}, which does not exist. Check the path", artifact.uri);
  }
  return artifact;
}

// Any other text stays, since no branch may be meant to run.
plan::Value as_python_boolean(const plan::Value& value) {
  try {
    return plan::make_value(plan::parse_as(text_of(*value), Type::Boolean).get<bool>() ? "True" : "False");
  } catch (const Error&) {
    return value;
  }
}

plan::Value parse_given_value(std::string_view text, Type type) {
  Json value = plan::parse_as(text, type);
  // parse_as turns NaN and Infinity into strings so as not to fail a finished step. Literal rejects them.
  if (value.is_structured() && !Json::accept(text)) {
    try {
      const Document literal("the value", std::string(text), Scalars::Literal);
    } catch (const Error& error) {
      bad_input("is invalid ({})", error.what());
    }
  }
  return plan::make_value(std::move(value));
}

class ParameterReader {
 public:
  ParameterReader(const plan::Plan& plan, Findings& findings)
      : ports_(plan.root->inputs), findings_(findings) {}

  void read_earlier(const plan::Values& earlier) {
    for (const auto& entry : earlier) {
      if (!ports_.contains(entry.first)) continue;
      set([] { return "the run to resume"; }, entry.first,
          [&](const Port& port) { return plan::convert(entry.second, port.type); });
    }
  }

  void read_file(const std::string& path) {
    const Document document(path, read_users_file(path), Scalars::Parameters);
    if (document.roots().empty()) return;
    if (document.roots().size() > 1 || !document.roots().front().is_object()) {
      bad_input("{}: must hold one map from parameter names to values, such as `epochs: 3`", path);
    }
    read_map(document, parent_of(absolute_path(path, current_folder())));
  }

  void read_map(const Document& document, const std::string& base) {
    for (const auto& entry : Node(document, document.roots().front()).entries()) {
      const Node& node = entry.second;
      set([&] { return node.place(); }, entry.first,
          [&](const Port& port) -> plan::Value {
            if (!node) return nullptr;
            if (port.is_artifact()) return artifacts(node.json(), entry.first, port, base);
            // By its spelling, so that `version: 3.10` stays 3.10 and `lr: "1e-3"` is a number.
            if (node.json().is_primitive()) return parse_given_value(node.spelling(), port.type);
            return plan::convert(plan::make_value(node.json()), port.type);
          });
    }
  }

  void read_assignment(std::string_view assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos)
      bad_input("-p {}: has no value. Write -p NAME=VALUE", excerpt(assignment));
    const std::string name(trim(assignment.substr(0, equals)));
    const std::string_view text = assignment.substr(equals + 1);
    set([&] { return "-p " + excerpt(assignment); }, name,
        [&](const Port& port) -> plan::Value {
          const bool is_none = trim(text) == "null" || trim(text) == "None";
          if (is_none && port.is_optional && port.type != Type::String) return nullptr;
          if (!port.is_artifact()) return parse_given_value(text, port.type);
          const Type form = text.starts_with('[')   ? Type::List
                            : text.starts_with('{') ? Type::Struct
                                                    : Type::String;
          return artifacts(plan::parse_as(text, form), name, port, current_folder());
        });
  }

  plan::Values finish(const std::string& pipeline_file) {
    for (const auto& entry : ports_) {
      const auto& [name, port] = entry;
      if (port.is_optional || values_.contains(name) || refused_.contains(name)) continue;
      findings_.error(Error(
          Blame::Input,
          std::format("{}: the parameter '{}' ({}) has no default. Give it with -p {}={}", pipeline_file,
                      name, describe(port.type), name, port.is_artifact() ? "PATH" : "VALUE")));
    }
    return std::move(values_);
  }

 private:
  static plan::Value artifacts(const Json& given, const std::string& name, const Port& port,
                               const std::string& base) {
    if (given.is_array() && !port.is_artifact_list) bad_input("needs one artifact, but got a list");
    plan::Artifacts list;
    for (const auto& element : given.is_array() ? given : Json::array({given})) {
      list.push_back(artifact_from(element, name, port, base));
    }
    return plan::make_value(list);
  }

  template <typename Place, typename Read>
  void set(Place place, const std::string& name, Read read) {
    const auto port = ports_.find(name);
    if (port == ports_.end()) {
      findings_.error(Error(
          Blame::Input,
          std::format(
              "{}: the pipeline has no parameter '{}'. {}", place(), excerpt(name),
              ports_.empty()
                  ? std::format("There are none. For a variable, as SkyPilot's envs are, give --env {}=VALUE",
                                excerpt(name))
                  : suggest(name, keys_of(ports_)))));
      return;
    }
    try {
      plan::Value value = read(port->second);
      if (value && port->second.is_boolean_text) value = as_python_boolean(value);
      port->second.check_choice(value);
      values_.erase(name);
      if (value) values_[name] = std::move(value);
    } catch (const Error& error) {
      refused_.insert(name);
      findings_.error(
          Error(error.blame(), std::format("{}: the parameter '{}' {}", place(), name, error.what())));
    }
  }

  const plan::Ports& ports_;
  Findings& findings_;
  plan::Values values_;
  std::set<std::string> refused_;
};

}  // namespace

plan::Values read_parameters(const plan::Plan& plan, const GivenParameters& given, Findings& findings) {
  ParameterReader reader(plan, findings);
  reader.read_earlier(given.earlier);
  if (!given.file.empty() && !findings.attempt("", [&] { reader.read_file(given.file); })) return {};
  if (!given.values.empty())
    reader.read_map(Document("the request", with_whole_numbers(given.values)), current_folder());
  for (const auto& assignment : given.assignments)
    findings.attempt("", [&] { reader.read_assignment(assignment); });
  return reader.finish(given.pipeline_file);
}

}  // namespace cogway::formats
