#pragma once

#include "targets/cluster/cluster.hpp"
#include "targets/cluster/image_order.hpp"
#include "targets/cluster/registry.hpp"
#include "targets/local/containers.hpp"

namespace cogway::targets {

// What Kubernetes and Vertex AI have in common: every step runs in its image, and has none of this
// machine's files.
class ImageCluster : public Cluster {
 public:
  ImageCluster(const Surroundings& around, const Settings& settings,
               std::map<std::string, std::string> mounted, std::function<std::string()> google_token = {});

  void prepare(Findings& findings) override { attachments_.prepare(findings); }
  void finish() override;
  bool has_checkpoint(const plan::Job& job) override { return exists(mark_of(job.step_id())); }

 protected:
  // After mapping. Throws if that leads to a folder of this machine.
  std::string image_of(const plan::Job& process) const;
  // By its digest, if its registry has told that.
  std::string pinned_image_of(const plan::Job& process);
  // Returns the images, in words.
  std::string inspect_images_and_data(const plan::Job& job, Findings& findings);
  // All but the image.
  Identity identify_settings(const plan::Job& process);

  // It comes before write_orders().
  Json begin_ticket(const plan::Job& job) {
    return {{"step", job.step_id()}, {"had_checkpoint", has_checkpoint(job)}};
  }
  std::vector<ImageOrder> write_orders(const plan::Job& job, const Attempt& attempt,
                                       const std::string& work_folder,
                                       std::optional<std::map<std::string, std::string>> claims);
  void on_exit(Ended& ended) override;

  Places places_;
  Registries registries_;

 private:
  Json configuration_of(const plan::Job& process);
  void inspect_data(const plan::Job& process, Findings& findings);
  // It exists while the step may have a checkpoint under the root.
  std::string mark_of(const std::string& step_id) const;

  local::Attachments attachments_;
  local::Containers own_engine_;
};

}  // namespace cogway::targets
