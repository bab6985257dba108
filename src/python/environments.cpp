#include "python/environments.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "python/interpreters.hpp"
#include "python/requirements_file.hpp"
#include "storage/content.hpp"

namespace cogway::python {
namespace {

constexpr int kUsualMinor = 11;

Json read_marker(const std::string& folder) {
  return Json::parse(read_file_if_present(marker_of(folder)).value_or(""), nullptr, false);
}

Installs all_of(const Requirements& requirements) {
  Installs installs = requirements.installs;
  if (!requirements.listed.empty()) installs.insert(installs.begin(), requirements.listed);
  return installs;
}

// Tells the lines of uv's that matter while gigabytes arrive.
LineHandler progress_for(const LineHandler& say) {
  return [&say, begun = 0, done = 0](std::string_view line) mutable {
    line = trim(line);
    begun += line.starts_with("Downloading") ? 1 : 0;
    if (line.starts_with("Downloaded")) {
      say(std::format("  {} ({} of {})", line, ++done, begun));
    } else if (std::ranges::any_of(std::array{"Downloading", "Building", "Installed"},
                                   [&](const char* word) { return line.starts_with(word); })) {
      say("  " + std::string(line));
    }
  };
}

// What such a place offers may grow, which is no reason to resolve the packages anew.
bool is_index_option(std::string_view word) {
  const std::string_view option = word.substr(0, word.find_first_of("= "));
  return option == "--index-url" || option == "--extra-index-url" || option == "--find-links" ||
         option == "-i" || option == "-f";
}

// Before 1.8.22 the SDK demands PyYAML 5, which no longer builds, and allows urllib3 2, which it cannot
// import. These are that release's bounds, for the packages that the user leaves open.
std::string repairs_for(const Requirements& requirements, const Pins& pins) {
  std::string words;
  for (const auto& install : all_of(requirements)) {
    for (const auto& word : install) words += " " + lowercase(pinned(word, pins));
  }
  std::string overrides;
  for (const auto& [package, bounds] : {std::pair{"pyyaml", ">=5.3,<7"}, {"urllib3", ">=1.26,<2"}}) {
    if (contains(words, " kfp==1.") && !contains(words, package) && !pins.contains(package))
      overrides += std::format("{}{}\n", package, bounds);
  }
  return overrides;
}

// `python` is an interpreter's path, or a version for uv to download.
Finished create_environment(const Uv& uv, const std::string& python, const std::string& directory) {
  remove_tree(directory);
  Finished seeded = uv.run({"venv", "--quiet", "--no-project", "--seed", "--python", python, directory});
  if (seeded.status == 0) return seeded;
  // Seeding takes pip from an index. Without one, Python's own copy serves the steps that call pip, if it
  // has one.
  remove_tree(directory);
  Finished bare = uv.run({"venv", "--quiet", "--no-project", "--python", python, directory});
  if (bare.status == 0) run_program({directory + "/bin/python3", "-m", "ensurepip", "--default-pip"}, {});
  return bare;
}

// uv ignores the upper bound of Requires-Python, and some SDK releases state a wrong one, so this imports it.
void require_importable_sdk(const std::string& directory, int minor) {
  if (!exists(std::format("{}/lib/python3.{}/site-packages/kfp", directory, minor))) return;
  const Finished imported = run_program(
      {directory + "/bin/python3", "-I", "-W", "ignore", "-c", "import kfp.dsl"}, {{"_KFP_RUNTIME", "true"}});
  if (imported.status == 0) return;
  const Strings lines = split(imported.errors, '\n');
  bad_environment(
      "the pinned kfp cannot be imported on Python 3.{} ({}). Use an image with a Python that it supports, "
      "or "
      "choose another release with --pin kfp==VERSION",
      minor, lines.empty() ? "no error output" : excerpt(lines.back(), 200));
}

// Marks the environment as complete.
void write_marker(const Uv& uv, const std::string& folder) {
  const std::string python = folder + "/bin/python3";
  const Finished version =
      run_program({python, "-c", "import platform; print(platform.python_version())"}, {});
  const Finished frozen = uv.run({"pip", "freeze", "--python", python});
  const Strings numbers = split(version.output, '.');
  if (numbers.size() < 2 || frozen.status != 0)
    bad_environment("the new environment does not work{}{}", version.complaint(), frozen.complaint());
  Strings packages = split(frozen.output, '\n');
  std::erase_if(packages, [](const std::string& line) { return line.starts_with("pip=="); });
  packages.push_back("python==" + std::string(trim(version.output)));
  // A package from a path or URL can differ under the same name and version.
  const std::string digest = hash_of(join(packages, "\n") + (contains(frozen.output, " @ ") ? folder : ""));
  storage::flush_to_disk(folder);
  publish_file(
      marker_of(folder),
      dump({{"minor", parse_integer(numbers[1]).value_or(0)}, {"digest", digest}, {"packages", packages}},
           1));
}

}  // namespace

std::string use_lock_of(const store::Home& home) {
  return home.environments() + "/in-use.lock";
}

std::string marker_of(const std::string& folder) {
  return folder + "/cogway.json";
}

std::string digest_of_environment(const std::string& folder) {
  return text_of(member(read_marker(folder), "digest"));
}

std::optional<Strings> packages_with_digest(const store::Home& home, std::string_view digest) {
  for (const auto& name : list_folder(home.environments())) {
    const Json marker = read_marker(home.environments() + "/" + name);
    if (member(marker, "digest") == digest) return marker["packages"].get<Strings>();
  }
  return std::nullopt;
}

std::string Environments::folder_for(const Requirements& requirements) const {
  Hasher hasher;
  hasher.field(std::to_string(requirements.minor)).field(dump(pins_));
  for (const auto& install : all_of(requirements)) {
    hasher.field("install");
    bool follows_index_option = false;
    for (const auto& word : install) {
      const bool is_index = follows_index_option || is_index_option(word);
      hasher.field(is_index ? pinned(word, pins_) : with_variables(pinned(word, pins_)));
      follows_index_option = is_index_option(word) && word.find_first_of("= ") == std::string::npos;
      if (is_index) continue;
      if (const std::string path = local_package(word); !path.empty()) {
        // Building a project leaves these behind.
        storage::Filter filter{.left_out = {path + "/build", home_.root()}, .is_code = true};
        hasher.field(storage::digest_of(path, filter));
      }
    }
  }
  // Its scripts name it, and must go on working if a link on the way goes.
  return fs::weakly_canonical(home_.environments()).string() + "/" + hasher.hex().substr(0, 16);
}

std::string Environments::describe(const Requirements& requirements) const {
  Strings packages;
  for (const auto& install : all_of(requirements)) {
    for (const auto& word : install) {
      const bool is_noise = (package_of(word).empty() && local_package(word).empty()) ||
                            word.starts_with(kConstraint) || word.starts_with("typing-extensions>=3.7.4");
      if (!is_noise) packages.push_back(pinned(std::string(trim(word.substr(0, word.find(" --")))), pins_));
    }
  }
  return packages.empty() ? "no packages" : excerpt(join(packages, ", "), 200);
}

const VirtualEnvironment* Environments::find(const Requirements& requirements) {
  if (const auto known = found_.find(requirements); known != found_.end()) return &known->second;
  if (!in_use_) {
    in_use_ = open_file(use_lock_of(home_), O_RDWR | O_CREAT);
    wait_for_lock(in_use_, true);
  }
  const std::string folder = folder_for(requirements);
  const Json marker = read_marker(folder);
  // Its python is a link, which dangles once the interpreter has been uninstalled.
  if (!marker.is_object() || !exists(folder + "/bin/python3")) return nullptr;
  utimensat(AT_FDCWD, marker_of(folder).c_str(), nullptr, 0);
  return &(found_[requirements] = {folder, fs::canonical(folder + "/bin/python3"), marker["minor"],
                                   marker["digest"]});
}

const VirtualEnvironment& Environments::provide(const Requirements& requirements) {
  if (const auto* ready = find(requirements)) return *ready;
  const std::string folder = folder_for(requirements);
  const Fd lock = open_file(folder + ".lock", O_RDWR | O_CREAT);
  if (!try_lock(lock)) {
    say_("waiting for another cogway to build the Python environment with " + describe(requirements));
    wait_for_lock(lock);
  }
  if (find(requirements) == nullptr) build(requirements, folder);
  const auto* built = find(requirements);
  if (built == nullptr) bad_environment("a local package changed while it was being installed. Try again");
  return *built;
}

void Environments::build(const Requirements& requirements, const std::string& folder) {
  const Uv& uv = uv_ ? *uv_ : uv_.emplace(home_.tools(), say_);
  say_("building a Python environment with " + describe(requirements) + ", once");
  const int preferred_minor = requirements.minor == 0 ? kUsualMinor : requirements.minor;
  auto candidates = list_interpreters(preferred_minor);
  // uv may be able to download the requested version.
  if (candidates.empty() || (requirements.minor != 0 && candidates.front().minor != requirements.minor))
    candidates.insert(candidates.begin(), {preferred_minor, std::format("3.{}", preferred_minor)});

  Finished creation;
  std::string first_failure;
  Strings failed_versions;
  for (const Interpreter& candidate : candidates) {
    creation = create_environment(uv, candidate.path, folder);
    if (creation.status != 0) continue;
    try {
      install_packages(requirements, folder);
      if (!requirements.installs.empty()) require_importable_sdk(folder, candidate.minor);
      return write_marker(uv, folder);
    } catch (const Error& failure) {
      remove_tree(folder);
      // The step would fail in its image too, so no other version is substituted.
      if (candidate.minor == requirements.minor) throw;
      if (first_failure.empty()) first_failure = failure.what();
      failed_versions.push_back(std::format("3.{}", candidate.minor));
    }
  }
  if (failed_versions.empty()) {
    bad_environment("cannot make an environment for Python 3.{}. Install it{}", preferred_minor,
                    creation.complaint());
  }
  bad_environment("no installed Python ({}) works with {}{}. On Python {}: {}", join(failed_versions, ", "),
                  describe(requirements),
                  requirements.minor == 0 ? "" : std::format(", so install Python 3.{}", requirements.minor),
                  failed_versions.front(), first_failure);
}

void Environments::install_packages(const Requirements& requirements, const std::string& folder) const {
  const Uv& uv = *uv_;
  const std::string python = folder + "/bin/python3";
  Strings common{"pip", "install", "--python", python};
  std::string overrides = repairs_for(requirements, pins_);
  for (const auto& [package, version] : pins_) overrides += std::format("{}=={}\n", package, version);
  if (!overrides.empty()) {
    write_file(folder + "/pins.txt", overrides);
    // uv splits this option's value at spaces, so the folder's name cannot be in it.
    common.insert(common.end(), {"--override", "file://" + replace_all(folder, " ", "%20") + "/pins.txt"});
  }
  const auto install = [&](const Strings& words, const Requirements& part, std::string_view place) {
    Strings arguments = common;
    arguments.insert(arguments.end(), words.begin(), words.end());
    const Finished installed = uv.run(arguments, progress_for(say_));
    if (installed.status == 0) return;
    bad_environment("cannot install {}. Fix {}, or choose a version with --pin PACKAGE==VERSION{}",
                    describe(part), place, installed.complaint());
  };
  if (!requirements.listed.empty()) {
    std::string wanted;
    std::string constraints;
    for (std::string_view line : requirements.listed)
      (consume(line, kConstraint) ? constraints : wanted).append(line).append("\n");
    // They are only there for now, since an index's address may hold a password.
    const std::string lists = folder + "/lists";
    make_folders(lists, 0700);
    write_file(lists + "/requirements.txt", (constraints.empty() ? "" : "-c constraints.txt\n") + wanted);
    write_file(lists + "/constraints.txt", constraints);
    Strings arguments{"-r", lists + "/requirements.txt"};
    // uv would take the wheel that it built from a project's earlier code.
    if (std::ranges::any_of(requirements.listed,
                            [](const auto& line) { return !local_package(line).empty(); }))
      arguments.emplace_back("--reinstall");
    install(arguments, {.listed = requirements.listed}, "the requirements file");
    remove_tree(lists);
  }
  for (const auto& words : requirements.installs) {
    Strings arguments;
    for (const auto& word : words)
      arguments.push_back(
          pinned(settings_ != nullptr ? targets::reveal_secrets(word, *settings_) : word, pins_));
    install(arguments, {.installs = {words}}, "the component's packages");
  }
}

}  // namespace cogway::python
