#include "runner/run_secrets.hpp"

#include <algorithm>
#include <ranges>

#include "base/credential_scanner.hpp"
#include "base/secret_values.hpp"
#include "base/secrets.hpp"
#include "formats/reader.hpp"
#include "plan/artifact.hpp"
#include "runner/pipeline_secrets.hpp"
#include "targets/local/host.hpp"

namespace cogway::runner {
namespace {

using targets::ValueSource;

constexpr std::string_view kHashSeparator = "#h";
constexpr size_t kLabelHashLength = 16;

// "#hHASH"; empty if the label has no hash.
std::string_view find_hash_suffix(std::string_view label) {
  return label.substr(std::min(label.find(kHashSeparator), label.size()));
}

std::string remove_hash_suffix(const std::string& label) {
  return label.substr(0, label.find(kHashSeparator));
}

bool has_marker(std::string_view text) {
  std::set<std::string> labels;
  find_secret_labels(text, labels);
  return !labels.empty();
}

// A Kubernetes Secret's key may have any name, but a label has only some characters.
std::string sanitize_label(std::string name) {
  constexpr size_t kMaxNameLength = 128;
  name.resize(std::min(name.size(), kMaxNameLength));
  std::ranges::replace_if(name, [](char c) { return !credentials::is_token_character(c) && c != '.'; }, '_');
  return name;
}

// The value as a step gets it: without a file's final newline.
std::string read_value(const ValueSource& source) {
  std::string value = source.read().value_or("");
  while (source.kind == ValueSource::Kind::File && (value.ends_with('\n') || value.ends_with('\r')))
    value.pop_back();
  return value;
}

// A parameter such as db_secret is the name of a Kubernetes Secret if the pipeline refers to any.
bool may_name_kubernetes_secret(const std::string& name, const std::string& pipeline_text) {
  return lowercase(name).ends_with("secret") &&
         (contains(pipeline_text, "secretName") || contains(pipeline_text, "secretKeyRef") ||
          contains(pipeline_text, "secretRef"));
}

formats::BakedSecrets read_secrets_in_file(const store::Run& run) {
  formats::BakedSecrets secrets;
  Findings ignored;
  ignored.attempt("", [&] {
    formats::Source source = formats::load_source(absolute_path(run.file, run.folder));
    formats::Reading reading = formats::read_pipeline(source, ignored, {.is_known = false});
    secrets = std::move(reading.secrets);
    if (!secrets.empty()) source.text = std::move(reading.storable_text);
    secrets.merge(formats::take_embedded_credentials(source));
  });
  return secrets;
}

}  // namespace

RunSecrets::RunSecrets(const store::Home& home, targets::Settings& settings)
    : home_(home), settings_(settings) {
  const auto add_declared = [&](const targets::ValueSources& sources) {
    for (const auto& [name, source] : sources) {
      Findings().attempt("", [&] {  // The step that needs it reports a file that cannot be read.
        if (std::string value = read_value(source); !value.empty())
          names_.emplace(*declared_values_.insert(std::move(value)).first, name);
      });
    }
  };
  for (const auto* each : get_all_settings()) {
    add_declared(each->secrets);
    for (const auto& keys : each->kubernetes_secrets | std::views::values) add_declared(keys);
  }
  for (auto* each : get_all_settings()) {
    for (const auto& [name, source] : each->variables) {
      const std::string value = read_value(source);
      if (!is_credential_variable(name, value) && !is_declared_value(value)) continue;
      names_.emplace(value, name);
      conceal_variable(*each, name, value);
    }
    // Steps inherit proxy and package-index variables. These entries only have their passwords masked.
    for (const auto& [name, value] : targets::local::inherited_variables(false)) {
      if (!find_embedded_credentials(value).empty())
        each->marked_secrets[name + "#inherited"] = {ValueSource::Kind::Literal, value};
    }
  }
}

bool RunSecrets::is_declared_value(const std::string& value) const {
  constexpr size_t kMinDistinctLength = 8;
  return value.size() >= kMinDistinctLength && declared_values_.contains(value);
}

std::vector<targets::Settings*> RunSecrets::get_all_settings() const {
  std::vector<targets::Settings*> all{&settings_};
  for (const auto& other : settings_.others) all.push_back(other.second.get());
  return all;
}

std::string RunSecrets::get_hash_suffix(const std::string& value) {
  if (key_.empty()) key_ = read_or_create_key(home_.root() + "/secret.key");
  return std::string(kHashSeparator) + compute_keyed_hash(key_, value).substr(0, kLabelHashLength);
}

std::string RunSecrets::add_value(const std::string& name, const std::string& value) {
  if (const auto known = markers_.find(value); known != markers_.end()) return known->second;
  const std::string label = sanitize_label(name) + get_hash_suffix(value);
  values_[label] = value;
  return markers_[value] = secret_marker(label);
}

void RunSecrets::conceal_variable(targets::Settings& settings, const std::string& name,
                                  const std::string& value) {
  const std::string label = sanitize_label(name) + get_hash_suffix(value);
  settings.marked_secrets[label] = {ValueSource::Kind::Literal, value};
  settings.variables.at(name) = {ValueSource::Kind::Literal, secret_marker(label)};
}

void RunSecrets::add_pipeline_secrets(const formats::BakedSecrets& secrets) {
  for (const auto& [label, value] : secrets) {
    if (!find_hash_suffix(label).empty()) {
      values_[label] = value;
      markers_.emplace(value, secret_marker(label));
    } else if (!settings_.secrets.contains(variable_of_label(label))) {
      const std::string hashed_label = label + get_hash_suffix(value);
      values_[hashed_label] = value;
      markers_.emplace(value, replacements_[secret_marker(label)] = secret_marker(hashed_label));
    } else {
      values_[label] = value;  // For the targets that lack the declared secret.
    }
  }
}

void RunSecrets::conceal_known_values() {
  // A short or word-like value would also match task names and images.
  for (const auto& [value, name] : names_) {
    if (credentials::has_random_run(value)) replacements_[value] = add_value(name, value);
  }
}

void RunSecrets::conceal_parameter(const std::string& name, std::string& text,
                                   const std::string& pipeline_text) {
  const auto known = names_.find(text);
  const bool is_secret_by_name = looks_like_secret(name, text) && !contains(text, "://") &&
                                 !may_name_kubernetes_secret(name, pipeline_text);
  // A word that the pipeline has too is stored anyway, and a condition may compare the two.
  if (markers_.contains(text) || ((known != names_.end() || is_secret_by_name) &&
                                  (credentials::has_random_run(text) || !contains(pipeline_text, text)))) {
    const std::string marker = add_value(known != names_.end() ? known->second : name, text);
    if (credentials::has_random_run(text)) replacements_[text] = marker;
    text = marker;
    return;
  }
  formats::Replacements parts;
  for (const auto& [value, secret_name] : names_) {
    if (credentials::has_random_run(value) && contains(text, value))
      parts[value] = add_value(secret_name, value);
  }
  for (const auto& [kind, value] : find_embedded_credentials(text))
    parts.emplace(value, add_value(kind, value));
  formats::apply_replacements(text, parts);
}

void RunSecrets::conceal_parameters(Json& parameters, const Json& previous,
                                    const std::string& pipeline_text) {
  for (auto parameter = parameters.begin(); parameter != parameters.end(); ++parameter) {
    if (member(previous, parameter.key()) == *parameter) continue;
    const bool holds_artifacts = plan::holds_artifacts(*parameter);
    formats::visit_strings(*parameter, parameter.key(), [&](const std::string& name, std::string& text) {
      // Cogway itself opens an artifact's path or bucket.
      if (holds_artifacts && find_embedded_credentials(text).empty()) return;
      conceal_parameter(name, text, pipeline_text);
    });
  }
}

void RunSecrets::recover(const std::set<std::string>& labels, const store::Run& run) {
  const auto is_missing = [&](const std::string& label) {
    return !values_.contains(label) && !replacements_.contains(secret_marker(label));
  };
  if (std::ranges::none_of(labels, is_missing)) return;
  const formats::BakedSecrets in_file = read_secrets_in_file(run);
  std::map<std::string, std::string> candidates;  // By hash suffix.
  const auto add_candidate = [&](const std::string& value) {
    candidates[get_hash_suffix(value)] = value;
    for (const auto& credential : find_embedded_credentials(value))
      candidates[get_hash_suffix(credential.value)] = credential.value;
  };
  if (std::ranges::any_of(labels, [](const auto& label) { return !find_hash_suffix(label).empty(); })) {
    for (const auto& entry : caller_environment()) add_candidate(entry.second);
    for (const auto& entry : in_file) add_candidate(entry.second);
    for (const auto& entry : names_) add_candidate(entry.first);
  }
  const std::string parameters = dump(run.parameters);
  for (const auto& label : labels) {
    if (!is_missing(label)) continue;
    const auto candidate = candidates.find(std::string(find_hash_suffix(label)));
    const auto current = in_file.find(remove_hash_suffix(label));
    const bool is_parameter = contains(parameters, secret_marker(label));
    // What the user declares replaces what the file has.
    if (!is_parameter && settings_.secrets.contains(variable_of_label(label))) continue;
    if (candidate != candidates.end()) {
      values_[label] = candidate->second;
    } else if (current != in_file.end() && current->first == label) {
      values_[label] = current->second;
    } else if (current != in_file.end() && !is_parameter) {
      // The file has a new value, whose results must not be cached under the old hash.
      const std::string new_label = current->first + get_hash_suffix(current->second);
      values_[new_label] = current->second;
      replacements_[secret_marker(label)] = secret_marker(new_label);
    }
  }
}

bool RunSecrets::rewrite(formats::Source& source) const {
  return formats::apply_replacements(source, replacements_);
}

void RunSecrets::resolve(const std::set<std::string>& labels, const Json& parameters) {
  std::set<std::string> parameter_labels;
  find_secret_labels(dump(parameters), parameter_labels);
  for (auto* settings : get_all_settings()) {
    for (const auto& label : labels) {
      const std::string name = variable_of_label(label);
      const bool has_hash = !find_hash_suffix(label).empty();
      if (const auto variable = settings->variables.find(name); variable != settings->variables.end()) {
        // A variable overrides the pipeline's secret of the same name, and stays secret.
        if (const auto value = variable->second.read(); value && has_hash && !has_marker(*value))
          conceal_variable(*settings, name, read_value(variable->second));
        std::set<std::string> own_labels;
        find_secret_labels(variable->second.text, own_labels);
        const ValueSource source =
            own_labels.size() == 1 && settings->marked_secrets.contains(*own_labels.begin())
                ? settings->marked_secrets.at(*own_labels.begin())
                : variable->second;
        if (!has_hash) {
          // The pipeline declares it, so its value stays out of the cache key.
          settings->secrets.emplace(name, source);
          settings->variables.erase(variable);
        } else if (!parameter_labels.contains(label)) {
          settings->marked_secrets[label] = source;
          continue;
        }
      }
      const auto declared = settings->secrets.find(name);
      if (values_.contains(label) && (has_hash || declared == settings->secrets.end())) {
        settings->marked_secrets[label] = {ValueSource::Kind::Literal, values_.at(label)};
      } else if (declared != settings->secrets.end()) {
        settings->marked_secrets[label] = declared->second;
      }
    }
  }
}

std::string redact_assignments(std::string message, const Strings& assignments, const RunSecrets& secrets) {
  for (const auto& assignment : assignments) {
    const size_t equals = assignment.find('=');
    const std::string name = equals == std::string::npos ? "" : assignment.substr(0, equals);
    const std::string value = assignment.substr(equals + 1);
    // A mistyped name no longer identifies a credential, so the value's form suffices here.
    if (!is_credential_variable(name, value) && !secrets.is_declared_value(value) &&
        !credentials::has_random_run(value))
      continue;
    message = replace_all(message, "-p " + excerpt(assignment),
                          std::format("-p {}{}***", excerpt(name), name.empty() ? "" : "="));
    message = replace_all(message, std::format("'{}'", excerpt(value)), "'***'");
  }
  return redact_credentials(message);
}

void report_missing_secrets(const std::set<std::string>& labels, const store::Run& run,
                            const targets::Settings& settings, Findings& findings) {
  for (const auto& label : labels) {
    if (settings.marked_secrets.contains(label)) continue;
    std::string message = std::format("the pipeline needs the secret {0}. Export it, and pass --secret {0}",
                                      variable_of_label(label));
    for (const auto& [name, value] : run.parameters.items()) {
      if (contains(dump(value), secret_marker(label)))
        message = std::format(
            "the parameter '{0}' has the secret {1}, which is not stored. Pass -p {0}=VALUE again, or export "
            "the secret and pass --secret {1}",
            name, variable_of_label(label));
    }
    findings.error(Error(Blame::Environment, message));
  }
}

}  // namespace cogway::runner
