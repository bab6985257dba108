#include "launcher/outputs.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "launcher/log.hpp"
#include "plan/artifact.hpp"
#include "storage/content.hpp"

namespace cogway::launcher {
namespace {

using plan::Artifact;

// Shorter secrets, such as a user name or a port, turn up in other text by chance.
constexpr size_t kShortestSoughtSecret = 8;

bool holds_secret(const Json& json, const Strings& secrets) {
  if (json.is_structured()) {
    for (auto entry = json.begin(); entry != json.end(); ++entry) {
      if (holds_secret(*entry, secrets) || (json.is_object() && holds_secret(entry.key(), secrets)))
        return true;
    }
    return false;
  }
  const std::string text = text_of(json);
  return std::ranges::any_of(secrets, [&](const std::string& secret) {
    const std::string_view bare = trim(secret);
    return bare.size() >= kShortestSoughtSecret ? Mask({secret}).pass(text, true) != text
                                                : json.is_string() && !bare.empty() && trim(text) == bare;
  });
}

// Opening a FIFO would block until something writes to it.
void refuse_special_file(const std::string& path) {
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  if (fs::is_fifo(status) || fs::is_socket(status))
    bad_input("is a {}. Write a regular file instead", fs::is_fifo(status) ? "FIFO" : "socket");
}

class Collector {
 public:
  explicit Collector(const Request& request) : request_(request), process_(request.processes.front()) {
    try {
      refuse_special_file(request.executor_output_path);
      const auto text = read_file_if_present(request.executor_output_path);
      if (text && !trim(*text).empty()) reported_ = parse_foreign_json(*text);
    } catch (const Error& error) {
      bad_input("its executor output is unreadable: {}", error.what());
    }
  }

  Json collect() {
    Json outputs = Json::object();
    for (const auto& output : request_.outputs) {
      try {
        if (!output.fixed_path.empty()) fetch(output);
        outputs[output.name] = output.type == plan::Type::Artifacts ? artifacts(output) : parameter(output);
      } catch (const Error& error) {
        throw Error(error.blame(), std::format("its output '{}' {}", output.name, error.what()));
      }
    }
    return outputs;
  }

 private:
  void fetch(const Output& output) const {
    if (!exists(output.found_at)) {
      if (output.is_optional) return;
      bad_input("was not written to {}", excerpt(output.fixed_path, 200));
    }
    refuse_special_file(output.found_at);
    // Several outputs may name one file, so it cannot be moved.
    if (output.found_at != output.path)
      clone_tree(fs::canonical(output.found_at), output.path, is_scratch(fs::canonical(output.found_at)));
  }

  Json parameter(const Output& output) const {
    Json value = member(member(reported_, "parameterValues"), output.name);
    if (value.is_null()) value = member(member(reported_, "parameter_values"), output.name);
    if (const Json& typed = member(member(reported_, "parameters"), output.name);
        value.is_null() && typed.size() == 1) {
      value = plan::parse_as(text_of(typed.front()), output.type);
    }
    if (value.is_null()) {
      refuse_special_file(output.path);
      auto text = read_file_if_present(output.path);
      if (!text) bad_input("was not written. Return a value (not None), or write it to the output's file");
      if (!output.fixed_path.empty() && text->ends_with('\n')) text->pop_back();
      refuse_secret(*text);
      value = plan::parse_as(*text, output.type);
    }
    refuse_secret(value);
    return *plan::convert(plan::make_value(std::move(value)), output.type);
  }

  Json artifacts(const Output& output) const {
    Json reports = member(member(member(reported_, "artifacts"), output.name), "artifacts");
    if (!reports.is_array() || reports.empty()) reports = Json::array({Json::object()});
    plan::Artifacts list;
    for (const auto& report : reports) {
      refuse_secret(member(report, "metadata"));
      Artifact& artifact =
          list.emplace_back(Artifact{.name = output.name, .uri = output.path, .type = output.artifact_type});
      if (list.size() > 1) artifact.uri += std::format("-{}", list.size());
      artifact.producer = request_.producer;
      for (const Json* metadata : {&output.metadata, &member(report, "metadata")}) {
        if (metadata->is_object()) artifact.metadata.update(*metadata);
      }
      if (!output.fixed_path.empty() && output.artifact_type == "system.Metrics") add_metrics(artifact);
      if (const Json& name = member(report, "name"); name.is_string() && !text_of(name).empty())
        artifact.name = name;
      place(artifact, report);
      refuse_special_file(artifact.uri);
      refuse_secret(plan::is_remote(artifact.uri) ? Json{artifact.name, artifact.uri} : Json(artifact.name));
      seal(artifact);
    }
    return list;
  }

  // KFP v1 has them in the file, and passes over one that it cannot read.
  void add_metrics(Artifact& artifact) const {
    if (!fs::is_regular_file(artifact.uri)) return;
    const Json file = Json::parse(read_file_if_present(artifact.uri).value_or(""), nullptr, false);
    for (const Json& metric : member(file, "metrics")) {
      const Json& value = member(metric, metric.contains("numberValue") ? "numberValue" : "number_value");
      if (value.is_number()) artifact.metadata[text_of(member(metric, "name"))] = value;
    }
    refuse_secret(artifact.metadata);
  }

  // Follows the step if it moved the artifact, and rescues content from places that will vanish.
  void place(Artifact& artifact, const Json& report) const {
    const std::string planned = artifact.uri;
    if (const Json& uri = member(report, "uri"); uri.is_string() && !text_of(uri).empty()) {
      std::string text = uri;
      if (const std::string& folder = request_.output_uri; !folder.empty() && is_inside(text, folder))
        text = request_.output_folder + text.substr(folder.size());
      std::string_view path = text;
      if (!request_.uri_prefix.empty()) consume(path, request_.uri_prefix);
      consume(path, "file://");
      artifact.uri = plan::is_remote(path) ? text : on_this_machine(path);
    }
    const Json& custom =
        report.contains("custom_path") ? report["custom_path"] : member(report, "customPath");
    std::string content =
        custom.is_string() && !text_of(custom).empty() ? on_this_machine(text_of(custom)) : artifact.uri;
    if (content != artifact.uri && !exists(content))
      bad_input("is not at its custom path {}", text_of(custom));
    if (is_scratch(artifact.uri) ||
        (content != artifact.uri && !is_inside(artifact.uri, request_.output_folder))) {
      artifact.uri = planned;
    }
    if (content == artifact.uri || !exists(content)) return;
    if (is_inside(content, artifact.uri)) {
      artifact.uri = content;
      return;
    }
    remove_tree(artifact.uri);
    if (!is_scratch(content) || rename(content.c_str(), artifact.uri.c_str()) != 0)
      copy_tree(content, artifact.uri);
  }

  void seal(Artifact& artifact) const {
    if (plan::is_remote(artifact.uri)) return;
    if (!is_inside(artifact.uri, request_.output_folder)) {
      artifact.digest = storage::digest_of(artifact.uri);
      return;
    }
    std::error_code ignored;
    const bool is_link = fs::is_symlink(artifact.uri, ignored);
    for (const auto& link : is_link ? Strings{artifact.uri} : storage::links_in(artifact.uri))
      replace_temporary_link(link);
    if (!request_.publication.uri.empty()) return;  // The bucket will hold it, and say what it holds.
    auto [signature, digest] = storage::seal(artifact.uri);
    artifact.signature = std::move(signature);
    artifact.digest = std::move(digest);
  }

  // A link into the step's scratch space, as model downloaders make, would dangle. So would one into the
  // workspace or the checkpoint directory, which are removed or renamed before the output is.
  void replace_temporary_link(const std::string& path) const {
    const std::string target =
        through_mounts(absolute_path(fs::read_symlink(path).string(), parent_of(path))).value_or("");
    std::error_code dangling;
    const std::string real_target = target.empty() ? "" : fs::canonical(target, dangling);
    if (real_target.empty() || !(is_temporary(target) || is_temporary(real_target))) return;
    remove_tree(path);
    if (is_scratch(target) || is_scratch(real_target)) {
      copy_tree(real_target, path);
    } else if (!is_temporary(real_target)) {
      fs::create_symlink(real_target, path);
    } else {
      copy_with_hard_links(real_target, path);
    }
  }

  // Follows the symlinks to temporary files, except those to `ancestors`, and keeps the others.
  void copy_with_hard_links(const std::string& from, const std::string& to, Strings ancestors = {}) const {
    std::error_code dangling;
    const std::string real_path = fs::canonical(from, dangling);
    if (dangling || std::ranges::contains(ancestors, real_path)) return;
    if (!ancestors.empty() && fs::is_symlink(from) && !is_temporary(real_path)) {
      fs::create_symlink(real_path, to);
    } else if (is_folder(real_path)) {
      ancestors.push_back(real_path);
      make_folders(to);
      for (const auto& name : list_folder(real_path))
        copy_with_hard_links(real_path + "/" + name, to + "/" + name, ancestors);
    } else if (link(real_path.c_str(), to.c_str()) != 0) {
      copy_tree(real_path, to);
    }
  }

  bool is_temporary(const std::string& path) const {
    const auto contains_path = [&](const std::string& directory) {
      return directory != request_.output_folder && is_inside(path, directory);
    };
    return is_scratch(path) || std::ranges::any_of(process_.guard.writable, contains_path);
  }

  // Nothing for a path that only existed inside the container.
  std::optional<std::string> through_mounts(const std::string& path) const {
    const Mount* innermost = innermost_mount(process_.mounts, path);
    if (innermost != nullptr) return innermost->source + path.substr(innermost->target.size());
    return process_.is_container() ? std::nullopt : std::optional(path);
  }

  std::string on_this_machine(std::string_view step_path) const {
    const auto path = through_mounts(absolute_path(step_path, process_.working_folder));
    if (!path)
      bad_input("is at {}, which ended with its container. Write it to the artifact's own path",
                excerpt(step_path, 200));
    return *path;
  }

  bool is_scratch(const std::string& path) const {
    if (!request_.lasting_folders.empty())
      return path.starts_with('/') && std::ranges::none_of(request_.lasting_folders, [&](const auto& folder) {
               return is_inside(path, folder);
             });
    return std::ranges::any_of(request_.traces.folders,
                               [&](const auto& folder) { return is_inside(path, folder); });
  }

  void refuse_secret(const Json& value) const {
    if (request_.secrets.empty() || !holds_secret(value, request_.secrets)) return;
    remove_tree(request_.output_folder);
    bad_input(
        "holds the value of a secret, which Cogway would have to store. Give the later step the secret "
        "itself");
  }

  const Request& request_;
  const Process& process_;
  Json reported_;
};

}  // namespace

Json collect_outputs(const Request& request) {
  return request.outputs.empty() ? Json::object() : Collector(request).collect();
}

}  // namespace cogway::launcher
