#include "runner/settings_reader.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "formats/dotenv.hpp"
#include "plan/artifact.hpp"
#include "plan/value.hpp"
#include "python/requirements_file.hpp"
#include "runner/pipeline_secrets.hpp"
#include "runner/target_reader.hpp"

namespace cogway::runner {
namespace {

using targets::ValueSource;

constexpr int64_t kMostJobs = 4096;
constexpr int kMostDeclaredGpus = 1024;
constexpr size_t kShortestToken = 16;

// One entry of a map, or one NAME=VALUE of a list.
struct Pair {
  std::string name;
  std::optional<std::string> value;
  Node node;
};

std::vector<Pair> pairs_in(const Node& node, std::string_view separator = "=") {
  std::vector<Pair> pairs;
  for (const auto& element : one_or_many(node)) {
    if (element.json().is_object()) {
      for (const auto& [name, value] : element.entries()) {
        pairs.push_back(
            {name, value && value.json().is_primitive() ? std::optional(value.spelling()) : std::nullopt,
             value});
      }
      continue;
    }
    const std::string text = element.spelling();
    const size_t at = text.find(separator);
    pairs.push_back({std::string(trim(text.substr(0, at))), std::nullopt, element});
    if (at != std::string::npos) pairs.back().value = text.substr(at + separator.size());
  }
  return pairs;
}

std::string value_of(const Pair& pair, std::string_view form) {
  if (pair.name.empty() || trim(pair.value.value_or("")).empty())
    pair.node.fail("'{}' is not of the form {}", excerpt(pair.name), form);
  return std::string(trim(pair.value.value_or("")));
}

// Catches the slip `--secret $TOKEN`, before a message about a missing variable repeats the token.
bool looks_like_a_value(const std::string& name) {
  const Environment variables = caller_environment();
  if (variables.contains(name)) return false;
  const auto has = [&](int (*is_kind)(int)) {
    return std::ranges::any_of(name, [&](unsigned char c) { return is_kind(c) != 0; });
  };
  const bool looks_random =
      name.size() >= kShortestToken && has(isdigit) && (has(islower) || !contains(name, "_"));
  return looks_random || std::ranges::any_of(variables, [&](const auto& variable) {
           return !name.empty() && trim(variable.second.substr(0, variable.second.find('='))) == name;
         });
}

class SettingsReader {
 public:
  SettingsReader(const std::string& base, targets::Settings& settings) : base_(base), settings_(settings) {}

  void read(const Node& node, const Strings& more_keys) {
    std::vector<std::string_view> keys{
        "target",      "targets",     "kind",       "root",         "runtime",      "images",
        "image",       "buckets",     "bucket",     "pins",         "pin",          "env",
        "secrets",     "secret",      "kubernetes", "jobs",         "cache",        "fit",
        "copy_inputs", "grace",       "timeout",    "step_timeout", "resources",    "containers",
        "env_file",    "secret_file", "nfs",        "vertex",       "service_port", "clouds",
        "rules",       "prices",      "patience",   "python",       "requirements", "warm_start"};
    keys.insert(keys.end(), more_keys.begin(), more_keys.end());
    node.only(keys);
    if (const Node rules = node["rules"]) settings_.rules = read_rules(rules);
    if (const Node prices = node["prices"]) settings_.prices = read_prices(prices);
    settings_.patience = read_duration(node["patience"], settings_.patience);
    if (const Node root = node["root"]) {
      const std::string text = root.required_string();
      settings_.root = settings_.is_far && !plan::is_remote(text) ? far_path(text, root) : path_or_uri(text);
    }
    if (const Node runtime = node["runtime"]) {
      settings_.runtime = static_cast<targets::RuntimeChoice>(runtime.choice({"auto", "host", "container"}));
    }
    if (const Node vertex = node["vertex"])
      settings_.redirects_vertex = vertex.choice({"google", "local"}) == 1;
    if (const Node port = node["service_port"])
      settings_.service_port = static_cast<int>(std::clamp<int64_t>(port.integer(), 0, UINT16_MAX));
    // What is given one by one beats these.
    read_variable_files(node["env_file"], settings_.variables);
    read_variable_files(node["secret_file"], settings_.secrets);
    for (const auto& pair : pairs_in(node["nfs"])) add_share(pair);
    for (const auto& cloud : one_or_many(node["clouds"]))
      settings_.clouds.push_back(lowercase(cloud.spelling()));
    // Each of these may be named like its option, or in the plural.
    for (const std::string plural : {"s", ""}) {
      for (const auto& pair : pairs_in(node["image" + plural])) add_image(pair);
      for (const auto& pair : pairs_in(node["bucket" + plural])) add_bucket(pair);
      for (const auto& pair : pairs_in(node["pin" + plural], "==")) add_pin(pair);
      for (const auto& pair : pairs_in(node["secret" + plural])) add_secret(pair);
    }
    for (const auto& pair : pairs_in(node["env"])) add_variable(pair);
    read_kubernetes(node["kubernetes"]);
    if (const Node python = node["python"]) {
      const std::string path = python.required_string();
      settings_.python = settings_.is_far ? far_path(path, python) : absolute_path(path, base_);
    }
    if (const Node file = node["requirements"])
      settings_.requirements = python::read_requirements(absolute_path(file.required_string(), base_));

    if (const Node jobs = node["jobs"]) {
      if (jobs.integer() < 1 || jobs.integer() > kMostJobs)
        jobs.fail("the number of jobs must be from 1 to {}", kMostJobs);
      settings_.jobs = static_cast<size_t>(jobs.integer());
    }
    settings_.use_cache = read_switch(node["cache"], settings_.use_cache);
    settings_.fit = read_switch(node["fit"], settings_.fit);
    settings_.copy_inputs = read_switch(node["copy_inputs"], settings_.copy_inputs);
    settings_.warm_start = read_switch(node["warm_start"], settings_.warm_start);
    settings_.grace = read_duration(node["grace"], settings_.grace);
    settings_.timeout = read_duration(node["timeout"], settings_.timeout);
    settings_.step_timeout = read_duration(node["step_timeout"], settings_.step_timeout);
    read_resources(node["resources"]);
    read_containers(node["containers"]);
  }

 private:
  std::string path_or_uri(std::string_view text) const {
    consume(text, "file://");
    return plan::is_remote(text) ? std::string(text) : absolute_path(text, base_);
  }

  std::string far_path(const std::string& path, const Node& place) const {
    if (!path.starts_with('/'))
      place.fail("'{}' is a folder of the cluster, so it must start with /", excerpt(path));
    return absolute_path(path, "/");
  }

  std::string folder(const std::string& path, const Node& place) const {
    if (settings_.is_far) return far_path(path, place);
    const std::string whole = absolute_path(path, base_);
    if (!is_folder(whole))
      bad_environment("{}: {} is not a folder. Create it, or correct the path", place.place(), whole);
    return fs::canonical(whole);
  }

  static std::string variable_name(const Pair& pair) {
    const auto is_allowed = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
    };
    if (!pair.value && (pair.node.json().is_number() || pair.node.json().is_boolean()))
      pair.node.fail("a variable's name is wanted here, or a map of names");
    // The text is not repeated, since a secret's value may have been put in the name's place.
    if (pair.name.empty() || !std::ranges::all_of(pair.name, is_allowed)) {
      pair.node.fail("a variable's name can only hold letters, digits, '_', '.' and '-'");
    }
    return pair.name;
  }

  void add_variable(const Pair& pair) {
    ValueSource& added = settings_.variables[variable_name(pair)] = source(pair);
    const std::string held = get_held_variable(pair.name);
    if (added.kind == ValueSource::Kind::Variable && added.text == pair.name &&
        !caller_variable(held).empty())
      added.text = held;
  }

  void add_secret(const Pair& pair) {
    const bool has_source = pair.node.json().is_structured() || pair.value.value_or("").starts_with('@');
    if (!has_source && looks_like_a_value(pair.name)) {
      pair.node.fail(
          "a secret's value seems to stand in place of its name. Export it and give the variable's name, "
          "without a $");
    }
    settings_.secrets[variable_name(pair)] = secret_source(pair);
  }

  void read_variable_files(const Node& node, targets::ValueSources& sources) const {
    for (const auto& file : one_or_many(node)) {
      const std::string path = absolute_path(file.required_string(), base_);
      for (auto& [name, value] : formats::parse_dotenv({path, formats::read_users_file(path)}))
        sources[name] = {ValueSource::Kind::Literal, std::move(value)};
    }
  }

  void add_share(const Pair& pair) {
    const std::string path = value_of(pair, "SERVER:/PATH=FOLDER");
    const size_t colon = pair.name.find(":/");
    if (colon == std::string::npos)
      pair.node.fail("'{}' is not an NFS share. Give one such as 10.0.0.2:/data", excerpt(pair.name));
    settings_.nfs[pair.name.substr(0, colon + 1) + absolute_path(pair.name.substr(colon + 1), "/")] =
        folder(path, pair.node);
  }

  void add_image(const Pair& pair) {
    const std::string to = value_of(pair, "FROM=TO");
    settings_.images[pair.name] =
        to.starts_with("host:") && !settings_.is_far
            ? "host:" + fs::weakly_canonical(absolute_path(to.substr(5), base_)).string()
            : to;
  }

  void add_bucket(const Pair& pair) {
    const std::string path = value_of(pair, "URI=FOLDER");
    std::string uri = pair.name;
    while (uri.ends_with('/')) uri.pop_back();
    if (!plan::is_remote(uri) || uri.ends_with(":") || uri.starts_with("oci://") || contains(uri, "/..")) {
      pair.node.fail("'{}' is not a bucket. Give one such as gs://NAME, s3://NAME or minio://NAME",
                     excerpt(pair.name));
    }
    settings_.buckets[uri] = folder(path, pair.node);
  }

  void add_pin(const Pair& pair) {
    const std::string version = value_of(pair, "PACKAGE==VERSION");
    if ((pair.name + version).find_first_of(" \t\n'\";/=<>") != std::string::npos ||
        pair.name.starts_with('-')) {
      pair.node.fail("'{}=={}' is not of the form PACKAGE==VERSION", excerpt(pair.name), excerpt(version));
    }
    settings_.pins[targets::normalised_package(pair.name)] = version;
  }

  // A value, {env: NAME}, {file: PATH}, or nothing for the caller's variable of the same name.
  ValueSource source(const Pair& pair) const {
    if (pair.value) return {ValueSource::Kind::Literal, *pair.value};
    if (!pair.node.json().is_structured()) return {ValueSource::Kind::Variable, pair.name};
    const Node file = pair.node.only({"env", "file"})["file"];
    if (file) return {ValueSource::Kind::File, absolute_path(file.required_string(), base_)};
    return {ValueSource::Kind::Variable, pair.node["env"].required_string()};
  }

  ValueSource secret_source(const Pair& pair) const {
    if (!pair.value) return source(pair);
    if (pair.value->starts_with('@'))
      return {ValueSource::Kind::File, absolute_path(pair.value->substr(1), base_)};
    pair.node.fail(
        "the secret {0} is given by value, where others can read it. Export it and give only its name, or "
        "give a "
        "file as {0}=@PATH",
        pair.name);
  }

  // A map of keys, or a folder with a file for each key.
  targets::ValueSources keyed_sources(const Node& node, bool is_secret) const {
    targets::ValueSources sources;
    if (node.json().is_string()) {
      const std::string path = folder(node.string(), node);
      for (const auto& name : list_folder(path)) {
        if (!is_folder(path + "/" + name)) sources[name] = {ValueSource::Kind::File, path + "/" + name};
      }
      return sources;
    }
    for (const auto& pair : pairs_in(node)) {
      if (variable_name(pair).find_first_not_of('.') == std::string::npos)
        pair.node.fail("a key cannot be only dots");
      sources[pair.name] = is_secret ? secret_source(pair) : source(pair);
    }
    return sources;
  }

  void read_kubernetes(const Node& node) {
    node.only({"secrets", "config_maps", "claims"});
    for (const auto& [name, keys] : node["secrets"].entries())
      settings_.kubernetes_secrets[name] = keyed_sources(keys, true);
    for (const auto& [name, keys] : node["config_maps"].entries())
      settings_.config_maps[name] = keyed_sources(keys, false);
    for (const auto& [name, path] : node["claims"].entries())
      settings_.claims[name] = absolute_path(path.required_string(), base_);
  }

  void read_resources(const Node& node) {
    node.only({"cpus", "memory", "gpus"});
    if (const Node cpus = node["cpus"]) settings_.millicpus = read_amount(cpus, 1000, "16");
    if (const Node memory = node["memory"]) settings_.memory = read_amount(memory, 1, "64G");
    if (!node["gpus"]) return;
    if (node["gpus"].json().is_boolean())
      node["gpus"].fail("'gpus' is a count, or models such as [A100:4, T4]");
    auto& gpus = settings_.gpus.emplace();
    for (const auto& pair : pairs_in(node["gpus"], ":")) {
      const bool is_count = !pair.value && parse_integer(pair.name);
      const auto request = pair.node.locate([&] {
        return plan::parse_gpu_request(is_count ? ":" + pair.name
                                                : pair.name + ":" + pair.value.value_or("1"));
      });
      if (request.count + std::ssize(gpus) > kMostDeclaredGpus)
        pair.node.fail("more than the limit of {} GPUs", kMostDeclaredGpus);
      for (int i = 0; i < request.count; ++i) gpus.push_back({std::to_string(gpus.size()), request.model});
    }
  }

  void read_containers(const Node& node) {
    node.only({"engine", "arguments"});
    if (const Node engine = node["engine"])
      settings_.container_engine = std::array{"podman", "docker", "apptainer", "pyxis"}.at(
          settings_.kind == targets::Kind::Slurm ? engine.choice({"podman", "docker", "apptainer", "pyxis"})
                                                 : engine.choice({"podman", "docker"}));
    for (const auto& argument : one_or_many(node["arguments"]))
      settings_.container_arguments.push_back(argument.spelling());
  }

  const std::string& base_;
  targets::Settings& settings_;
};

}  // namespace

std::vector<Node> one_or_many(const Node& node) {
  return node && !node.json().is_array() ? std::vector{node} : node.elements();
}

bool read_switch(const Node& node, bool fallback) {
  if (!node) return fallback;
  try {
    return plan::parse_as(node.spelling(), plan::Type::Boolean).get<bool>();
  } catch (const Error&) {
    return node.boolean();
  }
}

Millis read_duration(const Node& node, Millis fallback) {
  const auto duration = node ? parse_duration(node.spelling()) : fallback;
  if (!duration)
    node.fail("'{}' is not a duration. Give one such as 90s, 15m, 12h or 7d", excerpt(node.spelling()));
  return *duration;
}

int64_t read_amount(const Node& node, double scale, std::string_view example) {
  const auto quantity = parse_quantity(node.spelling());
  if (quantity.value_or(0) <= 0)
    node.fail("'{}' is not an amount. Give one such as {}", excerpt(node.spelling()), example);
  return std::llround(quantity.value_or(0) * scale);
}

void read_settings(const Node& node, const std::string& base, targets::Settings& settings,
                   const Strings& more_keys) {
  SettingsReader(base, settings).read(node, more_keys);
}

}  // namespace cogway::runner
