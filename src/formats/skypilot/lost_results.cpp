#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "formats/skypilot/task.hpp"

namespace cogway::formats::skypilot {
namespace {

constexpr std::array kCopiers{"cp", "mv", "rsync", "scp", "tee", "install"};
// What options and variables that name a place for results have in their names.
constexpr std::array kResultWords{"output",   "out_",    "outdir", "save",        "checkpoint_dir",
                                  "ckpt_dir", "log_dir", "logdir", "logging_dir", "result"};

// Near enough to a shell's reading for a warning: commands as words, without quotes and comments.
std::vector<Strings> commands_in(const std::string& script) {
  std::vector<Strings> commands;
  for (std::string line : split(replace_all(script, "\\\n", " "), '\n')) {
    line = (" " + line).substr(0, (" " + line).find(" #"));
    std::erase_if(line, [](char c) { return c == '"' || c == '\''; });
    std::ranges::replace(line, '\t', ' ');
    std::ranges::replace_if(line, [](char c) { return c == '|' || c == '&'; }, ';');
    for (const auto& command : split(replace_all(line, ">", " > "), ';'))
      commands.push_back(split(command, ' '));
  }
  return commands;
}

bool names_results(std::string_view option) {
  const std::string name = replace_all(lowercase(option), "-", "_");
  return name == "_o" || name == "__out" ||
         std::ranges::any_of(kResultWords, [&](const char* word) { return contains(name, word); });
}

Strings written_by(const Strings& words) {
  Strings paths;
  const auto is_copier = [](const std::string& word) { return std::ranges::count(kCopiers, word) > 0; };
  const auto program = std::ranges::find_if(
      words, [](const auto& word) { return word != "sudo" && word != "then" && word != "do"; });
  const auto redirection = std::ranges::find(words, ">");
  if (program < redirection && is_copier(*program)) paths.push_back(*(redirection - 1));
  for (size_t i = 1; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    if (words[i - 1] == ">" ||
        (words[i - 1].starts_with('-') && !contains(words[i - 1], "=") && names_results(words[i - 1])))
      paths.push_back(words[i]);
    if (equals != std::string::npos && names_results(words[i].substr(0, equals)))
      paths.push_back(words[i].substr(equals + 1));
  }
  return paths;
}

}  // namespace

void find_lost_results(const TaskFile& file, const plan::Program& program) {
  TaskFile shell = file;
  shell.variables["HOME"] = "~";
  std::map<std::string, const plan::Attachment*> mounts;
  for (const auto& attachment : program.attachments) mounts[attachment.target] = &attachment;
  for (const auto& command : commands_in(shell.expanded(file.node["run"]))) {
    for (const auto& path : written_by(command)) {
      std::string folder = path.starts_with('/') || path.starts_with('~') ? path : "~/sky_workdir/" + path;
      while (!mounts.contains(folder) && contains(folder, "/")) folder.erase(folder.rfind('/'));
      if (!mounts.contains(folder) || mounts[folder]->kind != plan::Attachment::Kind::BucketCopy) continue;
      file.findings.warn(
          Blame::Input, file.name,
          std::format("{}: `run` writes into {}, a COPY of {}: those results do not "
                      "reach the bucket, and on Kubernetes or Vertex AI they are lost. Use mode: MOUNT",
                      file.node["run"].place(), folder, mounts[folder]->source));
    }
  }
}

}  // namespace cogway::formats::skypilot
