#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/secrets.hpp"
#include "formats/skypilot/task.hpp"
#include "plan/artifact.hpp"

namespace cogway::formats::skypilot {
namespace {

using plan::Attachment;
using AttachmentKind = Attachment::Kind;

constexpr std::string_view kWorkFolder = "~/sky_workdir";

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kSchemesOfStores{{{"s3", "s3"},
                                                                                         {"gcs", "gs"},
                                                                                         {"r2", "r2"},
                                                                                         {"azure", "az"},
                                                                                         {"ibm", "cos"},
                                                                                         {"oci", "oci"},
                                                                                         {"nebius", "nebius"},
                                                                                         {"coreweave", "cw"},
                                                                                         {"minio", "minio"}}};

std::string without_last_slash(std::string text) {
  while (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

class MountReader {
 public:
  MountReader(const TaskFile& file, plan::Program& program) : file_(file), program_(program) {}

  void read() {
    if (const Node folder = file_.node["workdir"]; folder && !folder.json().is_object())
      add({.target = std::string(kWorkFolder), .source = local_path(folder)}, folder);
    for (const auto& [path, source] : file_.node["file_mounts"].entries()) {
      if (!source) source.fail("'{}' has no source. Give a path, a URI or a bucket", excerpt(path));
      Attachment attachment = source.json().is_object() ? storage(source) : copy_of(source);
      attachment.target = target_of(path, source);
      add(std::move(attachment), source);
    }
    for (const auto& [path, volume] : file_.node["volumes"].entries()) {
      const bool is_map = volume.json().is_object();
      const std::string name =
          file_.expanded(is_map ? volume.only({"name", "size", "type", "labels", "config"})["name"] : volume);
      if (name.empty() && !(is_map && volume["size"]))
        volume.fail("the volume needs a name, or a size for a temporary one");
      if (is_map && volume["size"]) file_.note("a volume is a folder here: its size has no meaning");
      add({.kind = name.empty() ? AttachmentKind::Empty : AttachmentKind::Claim,
           .target = target_of(path, volume),
           .source = name},
          volume);
    }
    // Each must come after any that it lies in.
    std::ranges::sort(program_.attachments, {}, &Attachment::target);
  }

 private:
  void add(Attachment attachment, const Node& place) {
    if (file_.caller.is_known) check_filled_in(attachment, place);
    if (!targets_.insert(attachment.target).second)
      place.fail("two things are put at {}. Remove one, or give it another path", excerpt(attachment.target));
    program_.attachments.push_back(std::move(attachment));
  }

  static void check_filled_in(const Attachment& attachment, const Node& place) {
    std::set<std::string> labels;
    find_secret_labels(attachment.target + attachment.source + dump(attachment.uploads), labels);
    if (!labels.empty())
      place.fail("the secret {0} is part of a path, and paths are stored and shown. Move it to 'envs'",
                 variable_of_label(*labels.begin()));
    const std::string bucket = plan::is_remote(attachment.source) ? plan::bucket_of(attachment.source) : "";
    if (const size_t dollar = bucket.find('$'); dollar != std::string::npos) {
      const std::string name = bucket.substr(dollar + (contains(bucket, "${") ? 2 : 1));
      place.fail("the bucket {} names a variable that is not set. Pass --env {}=VALUE", excerpt(bucket),
                 name.substr(0, name.find_first_of("}-.$")));
    }
  }

  std::string target_of(const std::string& written, const Node& place) const {
    std::string path = file_.expand(written);
    if (plan::is_remote(path))
      place.fail("'{}' is a URI, but must be a path on the node. Swap it with its source", excerpt(path));
    if (!path.starts_with('/') && !is_inside(path, "~")) path = std::format("{}/{}", kWorkFolder, path);
    const bool is_home = path.starts_with('~');
    path = without_last_slash(fs::path(path).lexically_normal());
    if (path == "/" || (is_home && !is_inside(path, "~")) || contains(path, {"\0", 1}))
      place.fail("nothing can be put at '{}'. Give a path below / or ~", excerpt(written));
    return path;
  }

  std::string local_path(const Node& node) const {
    const std::string path = file_.expanded(node);
    if (path.empty() || plan::is_remote(path))
      node.fail("'{}' must be a path on this machine", excerpt(path));
    return absolute_path(path, file_.caller.folder);
  }

  Attachment copy_of(const Node& node) const {
    const std::string source = file_.expanded(node);
    if (plan::is_remote(source))
      return {.kind = AttachmentKind::BucketCopy, .source = without_last_slash(source)};
    return {.source = local_path(node)};
  }

  Attachment storage(const Node& node) const {
    node.only({"name", "source", "store", "mode", "persistent", "type", "mount_options", "config"});
    const std::string name = file_.expanded(node["name"]);
    const std::string store = lowercase(file_.expanded(node["store"]));
    if (store == "volume") {
      if (node["source"]) node["source"].fail("a volume cannot be filled from a source. Copy it in `setup`");
      return {.kind = name.empty() ? AttachmentKind::Empty : AttachmentKind::Claim,
              .source = name,
              .may_create = true};
    }
    Attachment attachment{.kind = kind_of_mode(node["mode"])};
    for (const auto& [section, settings] : node["config"].entries()) {
      attachment.is_read_only =
          attachment.is_read_only || (settings.json().is_object() && settings["read_only"].boolean());
      if (section != "mount")
        file_.note(std::format("a bucket's config.{} is not applied, but for read_only", excerpt(section)));
    }
    if (node["persistent"] && !node["persistent"].boolean())
      file_.note("persistent: false is not applied: Cogway deletes no bucket");
    if (node["type"] || node["mount_options"])
      file_.note("a bucket's type and mount_options are not applied");

    const Node source = node["source"];
    if (source.json().is_string() && plan::is_remote(file_.expanded(source))) {
      if (node["name"])
        node["name"].fail("a bucket that 'source' gives by its URI takes no 'name'. Remove one");
      attachment.source = without_last_slash(file_.expanded(source));
      return attachment;
    }
    if (name.empty() || contains(name, "/"))
      node.fail("needs the 'name' of a bucket, such as my-bucket, or its URI as 'source'");
    attachment.source = std::format("{}://{}", scheme_of(store, node["store"]), name);
    attachment.is_any_store = store.empty();
    attachment.may_create = source || attachment.kind != AttachmentKind::BucketCopy;
    read_uploads(source, attachment);
    return attachment;
  }

  AttachmentKind kind_of_mode(const Node& node) const {
    const std::string mode = lowercase(file_.expanded(node));
    if (mode == "copy") return AttachmentKind::BucketCopy;
    if (!mode.empty() && mode != "mount" && mode != "mount_cached")
      node.fail("the mode cannot be '{}'. {}", excerpt(file_.expanded(node)),
                suggest(file_.expanded(node), {"MOUNT", "COPY", "MOUNT_CACHED"}));
    return AttachmentKind::BucketMount;
  }

  std::string_view scheme_of(const std::string& store, const Node& place) const {
    if (store.empty()) return program_.placements.front().cloud == "gcp" ? "gs" : "s3";
    for (const auto& [known, scheme] : kSchemesOfStores) {
      if (known == store) return scheme;
    }
    place.fail("there is no store '{}'. {}", excerpt(store), suggest(store, keys_of(kSchemesOfStores)));
  }

  void read_uploads(const Node& source, Attachment& attachment) const {
    if (source && !source.json().is_array()) {
      attachment.uploads[""] = local_path(source);
      return;
    }
    for (const auto& element : source.elements()) {
      const std::string path = local_path(element);
      if (!attachment.uploads.emplace(fs::path(path).filename(), path).second)
        element.fail("two sources are both named '{}'. Rename one",
                     excerpt(fs::path(path).filename().string()));
    }
  }

  const TaskFile& file_;
  plan::Program& program_;
  std::set<std::string> targets_;
};

}  // namespace

void read_mounts(const TaskFile& file, plan::Program& program) {
  MountReader(file, program).read();
}

}  // namespace cogway::formats::skypilot
