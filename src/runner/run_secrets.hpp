#pragma once

#include <set>

#include "base/error.hpp"
#include "formats/embedded_credentials.hpp"
#include "store/home.hpp"
#include "store/runs.hpp"
#include "targets/settings.hpp"

namespace cogway::runner {

// Replaces the credentials in one run's variables, pipeline and parameters by markers, and finds the value
// for each marker when the run starts or resumes.
//
// A value that Cogway itself has classified as a secret may affect a step's result, as EOS_TOKEN does. So
// its label ends in a keyed hash of the value, which thereby reaches the cache key. A secret that the user
// has declared has no such hash, and can be rotated.
class RunSecrets {
 public:
  // Replaces the credentials among the variables of `settings` and of its other targets.
  RunSecrets(const store::Home& home, targets::Settings& settings);

  // Whether `value` is that of a declared secret, and too long to equal it by chance.
  bool is_declared_value(const std::string& value) const;

  // Makes `secrets` available to resolve(). For those without a hash, it schedules the new marker.
  void add_pipeline_secrets(const formats::BakedSecrets& secrets);
  // Schedules markers for the known secrets that a new pipeline has in its text.
  void conceal_known_values();
  // Skips the parameters that equal their stored value in `previous`.
  void conceal_parameters(Json& parameters, const Json& previous, const std::string& pipeline_text);
  // Looks for the values of a stored run's `labels` in its file and in this process's environment.
  void recover(const std::set<std::string>& labels, const store::Run& run);
  // Applies the scheduled replacements. Returns whether `source` has changed.
  bool rewrite(formats::Source& source) const;

  // Fills the `marked_secrets` of each target's settings.
  void resolve(const std::set<std::string>& labels, const Json& parameters);
  // The values that no setting provides, by label. A server keeps them in memory for the run's driver.
  const formats::BakedSecrets& get_values() const { return values_; }

 private:
  std::vector<targets::Settings*> get_all_settings() const;
  std::string get_hash_suffix(const std::string& value);
  // Returns the marker for `value`.
  std::string add_value(const std::string& name, const std::string& value);
  void conceal_variable(targets::Settings& settings, const std::string& name, const std::string& value);
  void conceal_parameter(const std::string& name, std::string& text, const std::string& pipeline_text);

  const store::Home& home_;
  targets::Settings& settings_;
  std::string key_;
  std::set<std::string> declared_values_;
  std::map<std::string, std::string> names_;    // Of the secrets and the credential variables, by value.
  std::map<std::string, std::string> markers_;  // By value.
  formats::BakedSecrets values_;
  formats::Replacements replacements_;
};

// Removes the credentials of `-p` assignments from an error message that quotes them.
std::string redact_assignments(std::string message, const Strings& assignments, const RunSecrets& secrets);

void report_missing_secrets(const std::set<std::string>& labels, const store::Run& run,
                            const targets::Settings& settings, Findings& findings);

}  // namespace cogway::runner
