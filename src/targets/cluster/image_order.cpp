#include "targets/cluster/image_order.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "targets/local/provisions.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets {
namespace {

using launcher::late_word;
using plan::Attachment;

class OrderWriter : ImageSituation {
 public:
  OrderWriter(const ImageSituation& situation, const plan::Job& process)
      : ImageSituation(situation), own_(process) {}

  ImageOrder write() {
    order_.is_in_image = true;
    order_.work_folder = std::format("{}/{}", work_folder, own_.rank);
    begin();
    add_artifacts();
    plan::Command command = plan::make_command(own_, layout_);
    add_special_outputs(request_, own_, command, layout_);
    request_.staging.folders.push_back(layout_.folder);
    process_.argv = with_entrypoint(std::move(command.argv));
    process_.working_folder = command.working_folder;
    if (job.members.size() > 1) process_.name = own_.member.name;
    set_variables(std::move(command.environment));
    adapt_python(process_.argv, wrapping_, settings, request_.staging,
                 [&] { return order_.work_folder + "/component"; });
    for (const auto& attachment : own_.program().attachments) add_attachment(attachment);
    add_fixed_inputs();
    add_named_folders();
    if (const std::string folder = tensorboard_folder(process_); folder.starts_with('/'))
      request_.watched_folders.push_back(folder);
    request_.processes = {std::move(process_)};
    result_.needs_rclone =
        result_.needs_rclone || !request_.staging.downloads.empty() || !request_.publication.uri.empty();
    return std::move(result_);
  }

 private:
  void begin() {
    const bool has_artifacts = std::ranges::any_of(
        job.component().outputs, [](const auto& port) { return port.second.is_artifact(); });
    const std::string uri =
        places.run_root().empty()
            ? ""
            : places.run_root() + "/" + fs::path(attempt.output_folder).filename().string();
    const auto mounted = places.mounted_path(uri);
    const bool has_sdk_path = plan::path_of(uri) != uri && has_artifacts;
    layout_.folder = mounted && has_artifacts ? *mounted
                     : has_sdk_path           ? folder_for(uri)
                                              : order_.work_folder + "/outputs";
    if (has_sdk_path) layout_.folder_uri = uri;
    request_ = begin_request(job, attempt, settings, layout_.folder);
    request_.output_uri = layout_.folder_uri;
    request_.record_path = order_.work_folder + "/record";
    request_.log_path = order_.work_folder + "/log";
    request_.metrics_path = order_.work_folder + "/metrics";
    request_.watched_folders = request_.lasting_folders = {layout_.folder};
    request_.tool_environment = given_variables(settings);
    request_.tool_environment.erase("PATH");
    if (has_artifacts && !mounted) {
      // Clearing the place also shows, before the work, whether the pod can reach it.
      request_.publication = {.uri = uri, .remote = places.remote_there(uri), .may_hold_leftovers = true};
      if (own_.rank > 0 && !own_.member.shares_machine)
        order_.mirrors.push_back({uri, request_.publication.remote, layout_.folder, false});
    }
    if (!has_sdk_path && python::needs_bucket_uris(wrapping_, settings.pins)) {
      request_.uri_prefix = layout_.uri_prefix = std::format("gs://{}", kHostBucket);
      request_.staging.links[folder_for(layout_.uri_prefix)] = "/";
    }
    layout_.gpu_count = static_cast<size_t>(std::max(own_.resources.gpus.count, own_.asks_for_gpus ? 1 : 0));
    layout_.address_of = [](const std::string& rank) { return late_word("address-" + rank); };
    layout_.port_of = [](const std::string& name) { return late_word("port-" + name); };
  }

  // Where the SDK expects a URI's content. An image's user may not be allowed to make that folder.
  std::string folder_for(const std::string& uri) {
    std::string path = plan::path_of(uri);
    if (claims) result_.mounts.insert({.target = path.substr(0, path.find('/', 1))});
    return path;
  }

  void add_artifacts() {
    for (const auto& [name, port] : own_.component().inputs) {
      if (!port.is_artifact() ||
          std::ranges::count(own_.component().program.fixed_inputs, name, &plan::FixedPath::port) > 0)
        continue;
      for (const auto& artifact : artifacts_of(own_, name))
        add_artifact(artifact.uri, opens_input(own_, name));
    }
  }

  // The URI by which the job can get something; empty if there is nothing to get.
  std::string reachable(const std::string& stored) {
    std::string uri = places.uri_of(stored);
    if (places.mounted_path(uri)) return uri;
    if (const auto path = places.local_path(uri)) return exists(*path) ? places.upload(*path) : "";
    if (is_far(uri))
      bad_environment("its input {} cannot be reached from {}. Give the targets a bucket as their root", uri,
                      settings.name);
    return uri.starts_with("http") || uri.starts_with("oci://") ? "" : uri;
  }

  void add_artifact(const std::string& stored, bool is_opened) {
    const std::string uri = layout_.moved.contains(stored) ? "" : reachable(stored);
    if (uri.empty()) return;
    const auto mounted = places.mounted_path(uri);
    const std::string own_place =
        std::format("{}/inputs/{}/{}", order_.work_folder, hash_of(uri), fs::path(uri).filename().string());
    const bool has_sdk_path = plan::path_of(uri) != uri;
    if (mounted && settings.copy_inputs) {
      request_.staging.copies.push_back({*mounted, layout_.moved[stored] = own_place});
    } else if (mounted) {
      layout_.moved[stored] = has_sdk_path ? uri : replace_all(*mounted, kClaimsFolder, kInputsFolder);
    } else if (is_opened || uri != stored) {
      layout_.moved[stored] = has_sdk_path ? uri : own_place;
      fetch(uri, has_sdk_path ? folder_for(uri) : own_place);
    }
  }

  void fetch(const std::string& uri, const std::string& path) {
    if (const auto mounted = places.mounted_path(uri)) {
      request_.staging.copies.push_back({*mounted, path, true});
    } else {
      request_.staging.downloads.push_back({.uri = uri, .remote = places.remote_there(uri), .path = path});
    }
  }

  Strings with_entrypoint(Strings argv) const {
    if (!own_.program().uses_entrypoint) return argv;
    const Json image = image_configuration(own_);
    const auto words = [&](const char* field) {
      return member(image, field).is_array() ? image[field].get<Strings>() : Strings();
    };
    if (argv.empty()) argv = words("Cmd");
    const Strings entrypoint = words("Entrypoint");
    argv.insert(argv.begin(), entrypoint.begin(), entrypoint.end());
    if (argv.empty()) bad_input("neither the step nor its image has a command");
    return argv;
  }

  void set_variables(Environment declared) {
    // The pod's own are the cluster's to provide.
    for (const Json& variable : member(own_.pod, "env")) declared.erase(text_of(member(variable, "name")));
    const local::Provisions given = local::require_provisions(left_to_cogway(own_, settings), settings);
    Environment& variables = process_.environment = given.variables;
    variables.merge(declared);
    variables.try_emplace("PYTHONUNBUFFERED", "1");
    order_.words = words_of(own_, given.variables, given.marked_secrets);
    request_.secrets = given.secrets;
    add_step_variables(variables, own_, attempt);
    variables["COGWAY_METRICS"] = request_.metrics_path;
    variables["COGWAY_CHECKPOINT_DIR"] = add_checkpoint();
    if (own_.program().wants_own_machine) variables["HOME"] = late_word("home");
    if (own_.program().wants_own_machine && job.members.size() > 1)
      variables["COGWAY_BARRIER"] = late_word("barrier");
    // CUDA's images ask for all of a node's GPUs, and some runtimes let them have those.
    if (own_.resources.gpus.count == 0) variables.try_emplace("CUDA_VISIBLE_DEVICES", "");
  }

  std::string add_checkpoint() {
    const auto mounted = places.mounted_path(checkpoint_uri);
    order_.checkpoint = mounted.value_or(order_.work_folder + "/checkpoint");
    request_.staging.folders.push_back(order_.checkpoint);
    request_.watched_folders.push_back(order_.checkpoint);
    if (!mounted && !checkpoint_uri.empty())
      order_.mirrors.push_back({checkpoint_uri, places.remote_there(checkpoint_uri), order_.checkpoint,
                                may_have_checkpoint, true});
    return order_.checkpoint;
  }

  void add_fixed_inputs() {
    for (const auto& input : own_.program().fixed_inputs) {
      const std::string target = absolute_path(input.path.fill(own_.filler()), "/");
      const plan::Artifacts given = artifacts_of(own_, input.port);
      if (const std::string uri = given.empty() ? "" : reachable(given.front().uri); !uri.empty()) {
        fetch(uri, target);
      } else if (const plan::Value text = plan::value_named(own_.inputs, input.content_port)) {
        std::string& written = request_.staging.files[target] = text_of(*text);
        for (const auto& [marker, value] : order_.words.marked) written = replace_all(written, marker, value);
      } else if (!input.is_optional) {
        bad_input("its input '{}' has no content", input.port);
      }
    }
  }

  // A scheduler cannot mount under a home that only the image knows.
  void mount(const std::string& target, WantedMount wanted) {
    wanted.target = target.starts_with('/') ? target : "/cogway/mounts/" + hash_of(target).substr(0, 8);
    if (wanted.target != target) request_.staging.links[target] = wanted.target;
    result_.mounts.insert(std::move(wanted));
  }

  void add_attachment(const Attachment& attachment) {
    const std::string target = attachment.target.starts_with('~')
                                   ? late_word("home") + attachment.target.substr(1)
                                   : attachment.target;
    const std::string uri = attachments.uri_of(attachment);
    const auto make_room = [&] {
      if (claims && target.starts_with('/')) result_.mounts.insert({.target = target});
      request_.staging.folders.push_back(target);
    };
    switch (attachment.kind) {
      case Attachment::Kind::Empty: make_room(); break;
      case Attachment::Kind::Claim: mount(target, {.claim = attachment.source}); break;
      case Attachment::Kind::LocalCopy:
        add_local_copy(attachments.snapshot_of(attachment.source).value_or(attachment.source), target);
        break;
      case Attachment::Kind::BucketCopy: fetch(reachable(uri), target); break;
      case Attachment::Kind::BucketMount:
        if (const std::string bucket = plan::bucket_of(uri); claims && claims->contains(bucket)) {
          mount(target, {.claim = claims->at(bucket),
                         .sub_path = uri.substr(std::min(uri.size(), bucket.size() + 1)),
                         .is_read_only = attachment.is_read_only});
        } else if (const auto mounted = places.mounted_path(uri)) {
          request_.staging.links[target] = request_.staging.folders.emplace_back(*mounted);
        } else if (make_room(); attachment.is_read_only) {
          fetch(uri, target);
        } else {
          order_.mirrors.push_back({uri, places.remote_there(uri), target});
          result_.needs_rclone = true;
        }
    }
  }

  // A bucket keeps neither modes nor empty folders.
  void add_local_copy(const std::string& path, const std::string& target) {
    fetch(places.upload(path), target);
    const auto add = [&](const fs::path& inner) {
      const std::string place = target + inner.string().substr(path.size());
      if (is_folder(inner)) {
        request_.staging.folders.push_back(place);
      } else if (exists(inner) &&
                 (fs::status(inner).permissions() & fs::perms::owner_exec) != fs::perms::none) {
        request_.staging.executables.push_back(place);
      }
    };
    add(path);
    if (!is_folder(path)) return;
    for (const auto& entry : fs::recursive_directory_iterator(path)) add(entry.path());
  }

  void add_named_folders() {
    for (const Json& mount : member(own_.pod, "volumeMounts")) {
      for (const Json& volume : member(own_.pod, "volumes")) {
        if (member(volume, "name") != member(mount, "name")) continue;
        const std::string path = text_of(member(mount, "mountPath"));
        if (!claims && volume.contains("emptyDir")) request_.staging.folders.push_back(path);
        if (volume.contains("secret")) order_.secret_folders.push_back(path);
        if (volume.contains("persistentVolumeClaim") || volume.contains("nfs"))
          request_.lasting_folders.push_back(path);
      }
    }
    const auto on_root = places.mounted_path(places.run_root());
    if (on_root)
      request_.lasting_folders.insert(request_.lasting_folders.end(),
                                      {parent_of(*on_root), std::string(kInputsFolder)});
    // A CustomJob's outputs may lie anywhere under /gcs.
    if (!claims) request_.lasting_folders.emplace_back("/gcs");
    for (const auto& path : {std::string(kKfpWorkspace), own_.run->workspace}) {
      if (!names(process_, path)) continue;
      if (!on_root)
        bad_environment(
            "the run's workspace needs a volume that all its pods share. Give {} a root such as claim://NAME",
            settings.name);
      request_.staging.links[path] = request_.staging.folders.emplace_back(*on_root + "/.workspace");
      request_.lasting_folders.push_back(path);
    }
  }

  const plan::Job& own_;
  const python::Wrapping wrapping_ = python::recognise(own_.program());
  ImageOrder result_;
  launcher::Order& order_ = result_.order;
  launcher::Request& request_ = order_.request;
  launcher::Process process_;
  plan::Layout layout_;
};

}  // namespace

plan::Job left_to_cogway(plan::Job process, const Settings& settings) {
  if (settings.kind == Kind::Kubernetes) process.pod = Json();
  if (process.pod.is_object()) process.pod.erase("volumeMounts");
  return process;
}

ImageOrder write_image_order(const ImageSituation& situation, const plan::Job& process) {
  return OrderWriter(situation, process).write();
}

}  // namespace cogway::targets
