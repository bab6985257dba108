#include "runner/equipment.hpp"

#include "base/hash.hpp"
#include "launcher/guard.hpp"
#include "python/interpreters.hpp"
#include "python/users_environment.hpp"
#include "targets/cluster/certificates.hpp"
#include "targets/local/containers.hpp"
#include "targets/local/host.hpp"
#include "targets/local/machine.hpp"

namespace cogway::runner {
namespace {

// About what one environment with PyTorch and CUDA takes.
constexpr int64_t kLeastFreeBytes = 10'000'000'000;
constexpr int kNewestMinor = 99;

std::string install(std::string_view package) {
  for (const auto* command : {"apt-get install", "dnf install", "zypper install", "pacman -S"}) {
    if (find_program(split(command, ' ').front())) return std::format("Run: sudo {} {}", command, package);
  }
  return std::format("Install the package {}", package);
}

Equipment python_for(const targets::Settings& settings) {
  Equipment python{"python", "Python steps and .py pipelines"};
  if (settings.python.empty()) {
    if (const auto newest = python::nearest_interpreter(kNewestMinor))
      python.found = std::format("3.{} at {}", newest->minor, newest->path);
    python.fix = install("python3");
    return python;
  }
  try {
    const python::UsersEnvironment own(settings.python);
    python.found = std::format("3.{} in {}", own.minor, own.folder);
  } catch (const Error& error) {
    python.fix = error.what();
  }
  return python;
}

Equipment uv_for(const store::Home& home) {
  return {"uv", "building Python environments", python::find_uv(home.tools()).value_or(""),
          find_program("python3") ? "Cogway gets it with pip when a step first needs it"
                                  : "Install it from https://docs.astral.sh/uv/"};
}

std::string allow_user_namespaces() {
  struct Switch {
    const char* name;
    const char* forbids;
    const char* allows;
  };
  for (const auto& [name, forbids, allows] : {Switch{"user.max_user_namespaces", "0", "16384"},
                                              {"kernel.unprivileged_userns_clone", "0", "1"},
                                              {"kernel.apparmor_restrict_unprivileged_userns", "1", "0"}}) {
    if (trim(read_file_if_present("/proc/sys/" + replace_all(name, ".", "/")).value_or("")) == forbids)
      return std::format("User namespaces are off. To allow them to all users, run: sudo sysctl {}={}", name,
                         allows);
  }
  return "";
}

Equipment bubblewrap() {
  const auto program = find_program("bwrap");
  const std::string allow = allow_user_namespaces();
  return {"bubblewrap", "SkyPilot tasks on the host, and fixed paths such as /gcs",
          targets::local::has_bubblewrap() ? program.value_or("") : "",
          !program ? install("bubblewrap")
          : !allow.empty()
              ? allow
              : "It cannot make a user namespace. If this is a container, start it with --privileged"};
}

Equipment overlays(const store::Home& home) {
  const std::string allow = allow_user_namespaces();
  return {"overlays", "giving steps their inputs without copying them",
          launcher::can_guard(home.tools() + "/trial-" + random_hex(8)) ? "in the state folder" : "",
          !allow.empty()
              ? allow
              : "They take Linux 5.11, user namespaces, and a $COGWAY_HOME on a disk of this machine"};
}

Equipment container_engine(const store::Home& home, const targets::Settings& settings) {
  const std::string& wanted = settings.container_engine;
  return {"containers", "steps with images of their own",
          targets::local::Containers(home, settings, [](std::string_view) {}).engine(),
          wanted != "podman" && find_program("docker")
              ? "Docker's daemon does not answer. Start it, and join the group docker"
          : wanted == "docker" ? "Install Docker, or remove containers.engine from cogway.yaml"
                               : install("podman")};
}

Equipment fuse() {
  return {"fuse", "mounting buckets", targets::local::has_fuse() ? "/dev/fuse" : "",
          !find_program("fusermount3") && !find_program("fusermount")
              ? install("fuse3")
              : "/dev/fuse cannot be opened. Run `sudo modprobe fuse`, or start this container with --device "
                "/dev/fuse"};
}

Equipment gpus(const targets::Settings& settings) {
  const engine::Capacity machine = targets::local::measure_machine(settings);
  const std::string cause = !machine.why_no_gpus.empty()                  ? machine.why_no_gpus
                            : settings.gpus || find_program("nvidia-smi") ? "None is visible or declared"
                                                                          : "There is no nvidia-smi";
  return {"gpus", "steps that ask for them", machine.gpus.empty() ? "" : machine.describe_gpus(),
          cause + ". Install NVIDIA's driver, or run such steps on CPUs with --fit"};
}

Equipment certificates() {
  const std::string file = targets::trusted_certificates();
  return {"certificates", "HTTPS to registries and Google", exists(file) ? file : "",
          file.empty() ? install("ca-certificates") : "$SSL_CERT_FILE names no file. Correct or unset it"};
}

Equipment space(const store::Home& home) {
  const auto free = static_cast<int64_t>(fs::space(home.root()).available);
  const std::string amount = std::format("{} free in {}", format_bytes(free), home.root());
  return {"space", "artifacts and environments", free >= kLeastFreeBytes ? amount : "",
          std::format("Only {}. Run `cogway gc`, or set $COGWAY_HOME to a larger disk", amount)};
}

Equipment program(const char* name, const char* purpose) {
  return {name, purpose, find_program(name).value_or(""), install(name)};
}

}  // namespace

std::vector<Equipment> examine_equipment(const store::Home& home, const targets::Settings& settings) {
  std::vector<Equipment> all{python_for(settings),
                             uv_for(home),
                             bubblewrap(),
                             overlays(home),
                             container_engine(home, settings),
                             program("rclone", "gs://, s3:// and r2:// buckets"),
                             fuse(),
                             program("git", "packages and workdirs from repositories"),
                             gpus(settings),
                             certificates(),
                             space(home)};
  for (Equipment& each : all) {
    if (!each.found.empty()) each.fix.clear();
  }
  return all;
}

}  // namespace cogway::runner
