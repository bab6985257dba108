#include "formats/kfp/placeholders.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace cogway::formats::kfp {
namespace {

using plan::Argument;
using plan::Reference;
using plan::Shape;
using plan::Text;
using ReferenceKind = Reference::Kind;

constexpr size_t kLongestPlaceholder = 1024;

constexpr std::array<std::pair<std::string_view, ReferenceKind>, 17> kFacts{{
    {"", ReferenceKind::ExecutorInput},
    {".outputs.output_file", ReferenceKind::ExecutorOutputFile},
    {".outputMetadataUri", ReferenceKind::ExecutorOutputFile},
    {".pipeline_job_name", ReferenceKind::RunName},
    {".pipeline_job_resource_name", ReferenceKind::RunResourceName},
    {".pipeline_job_uuid", ReferenceKind::RunId},
    {".pipeline_task_name", ReferenceKind::TaskName},
    {".pipeline_task_uuid", ReferenceKind::TaskId},
    {".pipeline_job_create_time_utc", ReferenceKind::RunCreated},
    {".pipeline_job_schedule_time_utc", ReferenceKind::RunCreated},
    {".pipeline_root", ReferenceKind::Root},
    {".workspace_path", ReferenceKind::Workspace},
    {".pipeline_google_cloud_project_id", ReferenceKind::CloudProject},
    {".pipeline_google_cloud_location", ReferenceKind::CloudLocation},
    {".pipeline_persistent_resource_id", ReferenceKind::Nothing},
    {".pipeline_service_account", ReferenceKind::Nothing},
    {".pipeline_default_encryption_spec_key_name", ReferenceKind::Nothing},
}};

// ['name'], ["name"], or the [''name''] that survives some YAML writers.
bool take_subscript(std::string_view& text, std::string& name) {
  for (const std::string quote : {"''", "'", "\""}) {
    if (!consume(text, "[" + quote)) continue;
    const size_t end = text.find(quote + "]");
    if (end == std::string_view::npos) return false;
    name = text.substr(0, end);
    text.remove_prefix(end + quote.size() + 1);
    return true;
  }
  return false;
}

std::optional<ReferenceKind> artifact_kind(std::string_view rest, bool is_input, std::string& key) {
  if (rest.empty()) return is_input ? ReferenceKind::InputList : ReferenceKind::OutputList;
  if (rest == ".uri") return is_input ? ReferenceKind::InputUri : ReferenceKind::OutputUri;
  if (rest == ".path") return is_input ? ReferenceKind::InputPath : ReferenceKind::OutputPath;
  if (consume(rest, ".metadata") && (rest.empty() || (take_subscript(rest, key) && rest.empty()))) {
    return is_input ? ReferenceKind::InputMetadata : ReferenceKind::OutputMetadata;
  }
  return std::nullopt;
}

// `body` is what stands between "{{$" and "}}".
std::optional<Reference> parse_reference(std::string_view body) {
  Reference reference;
  if (body.ends_with(".json_escape[0]") || body.ends_with(".json_escape[1]")) {
    reference.json_escapes = body.ends_with("[1]") ? 1 : 0;
    body = body.substr(0, body.rfind('.'));
  }
  std::optional<ReferenceKind> kind;
  const bool is_input = body.starts_with(".inputs.");
  if (const auto* fact = std::ranges::find(kFacts, body, &std::pair<std::string_view, ReferenceKind>::first);
      fact != kFacts.end()) {
    kind = fact->second;
  } else if (consume(body, ".inputs.parameters") || consume(body, ".inputs.parameter_values")) {
    if (take_subscript(body, reference.name) && body.empty()) kind = ReferenceKind::Parameter;
  } else if (consume(body, ".outputs.parameters")) {
    if (take_subscript(body, reference.name) && body == ".output_file")
      kind = ReferenceKind::OutputParameterFile;
  } else if (consume(body, ".inputs.artifacts") || consume(body, ".outputs.artifacts")) {
    if (take_subscript(body, reference.name)) kind = artifact_kind(body, is_input, reference.key);
  }
  if (!kind) return std::nullopt;
  reference.kind = *kind;
  return reference;
}

Argument argument_from(const Json& json);

std::vector<Argument> arguments_from(const Json& json) {
  std::vector<Argument> arguments;
  if (json.is_array()) {
    for (const auto& element : json) arguments.push_back(argument_from(element));
  } else if (!json.is_null()) {
    arguments.push_back(argument_from(json));
  }
  return arguments;
}

Argument argument_from(const Json& json) {
  if (json.is_primitive()) return parse_argument(text_of(json));
  if (const Json& parts = member(json, "Concat"); parts.is_array()) {
    return {.kind = Argument::Kind::Concat, .parts = arguments_from(parts)};
  }
  const Json& choice = member(json, "IfPresent");
  if (!member(choice, "InputName").is_string()) {
    bad_input("'{}' is neither a Concat with a list nor an IfPresent with an InputName", excerpt(dump(json)));
  }
  return {.kind = Argument::Kind::IfPresent,
          .input = text_of(choice["InputName"]),
          .parts = arguments_from(member(choice, "Then")),
          .otherwise = arguments_from(member(choice, "Else"))};
}

bool has_placeholder(const Json& json) {
  if (json.is_primitive()) return json.is_string() && contains(json.get_ref<const std::string&>(), "{{$");
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (has_placeholder(*entry) || (json.is_object() && contains(entry.key(), "{{$"))) return true;
  }
  return false;
}

// A constant is filled as a value and serialised afterwards, which is the escaping that it asks for.
Text constant_text(std::string_view source) {
  Text text = parse_text(source);
  for (auto& piece : text.pieces) {
    if (auto* reference = std::get_if<Reference>(&piece)) reference->json_escapes = 0;
  }
  return text;
}

}  // namespace

Text parse_text(std::string_view text) {
  Text parsed;
  size_t literal_start = 0;
  for (size_t at = text.find("{{$"); at != std::string_view::npos; at = text.find("{{$", at + 1)) {
    const std::string_view rest = text.substr(at + 3, kLongestPlaceholder);
    if (!rest.starts_with('.') && !rest.starts_with('}')) continue;
    const size_t length = rest.find("}}");
    auto reference =
        length == std::string_view::npos ? std::nullopt : parse_reference(rest.substr(0, length));
    if (!reference) continue;
    if (at > literal_start)
      parsed.pieces.emplace_back(std::string(text.substr(literal_start, at - literal_start)));
    parsed.pieces.emplace_back(std::move(*reference));
    literal_start = at + 3 + length + 2;
    at = literal_start - 1;
  }
  if (literal_start < text.size()) parsed.pieces.emplace_back(std::string(text.substr(literal_start)));
  return parsed;
}

Argument parse_argument(std::string_view text) {
  std::string_view rest = text;
  if (consume(rest, "{") &&
      (trim(rest).starts_with("\"IfPresent\"") || trim(rest).starts_with("\"Concat\""))) {
    return argument_from(parse_foreign_json(text));
  }
  return {.text = parse_text(text)};
}

Shape parse_constant(const Json& constant) {
  return parse_exact_constant(with_whole_numbers(constant));
}

Shape parse_exact_constant(Json constant) {
  if (!has_placeholder(constant)) return {.constant = plan::make_value(std::move(constant))};
  return Shape::of(constant, constant_text);
}

}  // namespace cogway::formats::kfp
