#include "targets/cluster/image_cluster.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "storage/rclone.hpp"
#include "targets/local/provisions.hpp"
#include "targets/step_command.hpp"
#include "targets/tickets.hpp"

namespace cogway::targets {
namespace {

using plan::Attachment;
using plan::Job;

// For a SkyPilot task that names none. It has bash, git and pip.
constexpr const char* kDefaultImage = "python:3.12";

}  // namespace

ImageCluster::ImageCluster(const Surroundings& around, const Settings& settings,
                           std::map<std::string, std::string> mounted,
                           std::function<std::string()> google_token)
    : Cluster(around, settings),
      places_(around, settings, std::move(mounted)),
      registries_(std::move(google_token)),
      attachments_(around.home, settings, around.facts.id, around.say),
      own_engine_(around.home, settings, around.say) {}

std::string ImageCluster::image_of(const Job& process) const {
  std::string image = mapped_image(process.image, settings_);
  if (image == plan::kDefaultImage) image = mapped_image(kDefaultImage, settings_);
  if (image.starts_with("host:"))
    bad_environment(
        "the image {0} is mapped to a folder of this machine, which {1} cannot run. Map it to an image under "
        "that target's images",
        process.image, settings_.name);
  return image;
}

std::string ImageCluster::pinned_image_of(const Job& process) {
  const std::string image = image_of(process);
  const std::string& digest = registries_.look_up(image).digest;
  return digest.empty() || member(process.pod, "imagePullPolicy") == "Never"
             ? image
             : ImageName(image).untagged + "@" + digest;
}

Json ImageCluster::configuration_of(const Job& process) {
  const std::string image = image_of(process);
  const Registries::Answer& answer = registries_.look_up(image);
  if (!answer.digest.empty()) return registries_.configuration(image);
  // An image that was loaded into the nodes by hand came from this machine.
  if (const local::Image* own = own_engine_.engine().empty() ? nullptr : own_engine_.find(image))
    return {{"Entrypoint", own->entrypoint}, {"Cmd", own->command}};
  bad_environment(
      "it runs the entrypoint of {}, which cannot be read: {}. Log in to its registry here, or give the step "
      "a command",
      image, answer.problem);
}

std::string ImageCluster::inspect_images_and_data(const Job& job, Findings& findings) {
  findings.attempt(job.path, [&] { refuse_local_features(job, settings_); });
  const bool has_artifacts = std::ranges::any_of(job.component().outputs,
                                                 [](const auto& port) { return port.second.is_artifact(); });
  if (places_.run_root().empty() && !settings_.root.empty())
    findings.warn(Blame::Environment, "",
                  std::format("the root {} is a folder of this machine, which {} cannot see", settings_.root,
                              settings_.name));
  if (places_.run_root().empty() && has_artifacts) {
    findings.error(
        Error(Blame::Environment, std::format("its artifacts need a place that outlasts its job on {}. Pass "
                                              "--root with a bucket, or set the target's root",
                                              settings_.name)),
        job.path);
  } else if (places_.run_root().empty()) {
    findings.warn(Blame::Environment, "",
                  std::format("{} has no root, so $COGWAY_CHECKPOINT_DIR does not outlast an attempt there",
                              settings_.name));
  }
  if (settings_.runtime == RuntimeChoice::Host)
    findings.note(
        Blame::Environment, "",
        std::format("--runtime host has no meaning on {}: each step runs in its image", settings_.name));
  attachments_.inspect(job, findings);
  Strings images;
  for (const Job& process : job.processes()) {
    local::provide_for(left_to_cogway(process, settings_), settings_, findings);
    findings.attempt(job.path, [&] { inspect_data(process, findings); });
    findings.attempt(job.path, [&] {
      const std::string image =
          process.image.empty() ? "an image that an earlier step names" : image_of(process);
      if (std::ranges::count(images, image) == 0) images.push_back(image);
      if (!process.image.empty() && process.program().uses_entrypoint && job.task->needs.empty())
        configuration_of(process);
    });
  }
  return std::format("{}: {}{}", settings_.name,
                     job.members.size() > 1 ? std::format("{} processes of ", job.members.size()) : "",
                     join(images, "; "));
}

void ImageCluster::inspect_data(const Job& process, Findings& findings) {
  for (const Attachment& attachment : process.program().attachments) {
    const std::string uri = attachments_.uri_of(attachment);
    if (attachment.kind == Attachment::Kind::LocalCopy) places_.require_uploads(attachment.source);
    if (attachment.kind != Attachment::Kind::BucketMount || places_.mounted_path(uri)) continue;
    places_.remote_there(uri);
    findings.note(Blame::Environment, process.path,
                  std::format("{} is copied to each node before the task starts, and what changes is copied "
                              "back as it runs. It does not see what others write meanwhile",
                              uri));
  }
  for (const auto& word : process.program().wants_own_machine ? Strings() : plan::known_words(process)) {
    std::string_view path = word.starts_with('-') ? std::string_view(word).substr(word.find('=') + 1) : word;
    const auto is_own_mount = [](const Json& mount) {
      return text_of(member(mount, "mountPath")).starts_with("/gcs");
    };
    const Json& mounts = member(process.pod, "volumeMounts");
    if (!consume(path, "/gcs/") || std::any_of(mounts.begin(), mounts.end(), is_own_mount)) continue;
    const std::string bucket = plan::bucket_of("gs://" + std::string(path));
    if (!places_.mounted_path(bucket))
      bad_environment(
          "it expects the bucket {0} under /gcs, as on Vertex AI. Name a claim that holds it under the "
          "target's mounts",
          excerpt(bucket, 100));
  }
}

Identity ImageCluster::identify_settings(const Job& process) {
  Identity identity{.parts =
                        local::require_provisions(left_to_cogway(process, settings_), settings_).identity};
  if (!settings_.pins.empty() && python::recognise(process.program()).installs)
    identity.parts["pins"] = dump(settings_.pins);
  if (!settings_.far_root.empty()) identity.parts["root"] = settings_.far_root;
  for (const auto* field : {"env", "envFrom", "volumes", "volumeMounts", "initContainers"}) {
    if (process.pod.contains(field))
      identity.parts[std::format("pod's {}", field)] = "#" + hash_of(dump(process.pod[field]));
  }
  for (const Json& volume : member(process.pod, "volumes")) {
    for (const auto* source : {"persistentVolumeClaim", "hostPath", "nfs"}) {
      if (volume.contains(source))
        identity.unseen = "the content of the volume " + text_of(member(volume, "name"));
    }
  }
  for (const auto& input : process.component().inputs) {
    for (const auto& artifact :
         input.second.is_artifact() ? artifacts_of(process, input.first) : plan::Artifacts()) {
      if (artifact.is_external() && !plan::is_remote(artifact.uri) && !exists(artifact.uri))
        identity.unseen = "the content of " + artifact.uri;
    }
  }
  return identity;
}

std::string ImageCluster::mark_of(const std::string& step_id) const {
  return std::format("{}/{}.under-{}", around_.home.checkpoints(around_.facts.id), step_id,
                     hash_of(places_.run_root()).substr(0, 8));
}

std::vector<ImageOrder> ImageCluster::write_orders(const Job& job, const Attempt& attempt,
                                                   const std::string& work_folder,
                                                   std::optional<std::map<std::string, std::string>> claims) {
  const std::string mark = mark_of(job.step_id());
  const std::string& root = places_.run_root();
  const ImageSituation situation{
      .settings = settings_,
      .places = places_,
      .attachments = attachments_,
      .job = job,
      .attempt = attempt,
      .work_folder = work_folder,
      // Runs of format 2 may have a suffix.
      .checkpoint_uri = root.empty() ? ""
                                     : std::format("{}/.checkpoints/{}{}", root, job.step_id(),
                                                   read_file_if_present(mark + ".suffix").value_or("")),
      .may_have_checkpoint = exists(mark),
      .claims = std::move(claims),
      .image_configuration = [this](const Job& process) { return configuration_of(process); }};
  std::vector<ImageOrder> written;
  std::vector<launcher::Order> orders;
  for (const Job& process : job.processes())
    orders.push_back(std::move(written.emplace_back(write_image_order(situation, process)).order));
  join_up(orders, job);
  for (size_t rank = 0; rank < orders.size(); ++rank) written[rank].order = std::move(orders[rank]);
  if (!root.empty()) {
    make_folders(parent_of(mark));
    write_file(mark, "");
  }
  return written;
}

void ImageCluster::on_exit(Ended& ended) {
  const Json ticket = read_ticket(around_, ended.token);
  if (!ticket.contains("step")) return;
  // If it had one at its start, it may have failed before it could fetch that.
  const bool had_none = !ticket.value("had_checkpoint", true);
  if (had_none && (ended.exit.has_no_checkpoint || ended.exit.ending == launcher::Ending::NeverStarted))
    remove_tree(mark_of(ticket["step"]));
  for (Json& output : ended.exit.outputs) {
    if (!plan::holds_artifacts(output)) continue;
    for (Json& json : output) {
      auto artifact = json.get<plan::Artifact>();
      const std::string reported = std::exchange(
          artifact.uri, places_.stored_form(replace_all(artifact.uri, kInputsFolder, kClaimsFolder)));
      if (artifact.uri != reported && plan::is_remote(artifact.uri) && !is_far(artifact.uri)) {
        artifact.digest = storage::list_patiently(places_.remote_here(artifact.uri)).signature;
        artifact.signature.clear();
      }
      json = artifact;
    }
  }
}

void ImageCluster::finish() {
  if (!is_used()) return;
  Cluster::finish();
  Findings ignored;  // They only take room.
  ignored.attempt("", [&] { places_.sweep(); });
}

}  // namespace cogway::targets
