#include "base/embedded.hpp"
#include "cli/commands.hpp"
#include "cli/examples.hpp"
#include "cli/terminal.hpp"
#include "formats/source.hpp"

namespace cogway::cli {
namespace {

using Files = std::map<std::string, std::string>;  // Content by path.

std::map<std::string, Files> read_examples() {
  std::map<std::string, Files> examples;
  for (auto& [path, text] : formats::files_in_archive("the examples", embedded::examples())) {
    const size_t slash = path.find('/');
    if (slash != std::string::npos) examples[path.substr(0, slash)][path.substr(slash + 1)] = std::move(text);
  }
  return examples;
}

// The first sentence below its README's title.
std::string summary_of(Files& files) {
  const std::string& readme = files["README.md"];
  const std::string text = replace_all(trim(readme.substr(readme.find('\n') + 1)), "\n", " ");
  return text.substr(0, text.find(". "));
}

int list(std::map<std::string, Files>& examples, bool as_json) {
  Json listed = Json::array();
  std::vector<Strings> rows;
  for (auto& [name, files] : examples) {
    listed.push_back({{"name", name}, {"summary", summary_of(files)}});
    rows.push_back({name, summary_of(files)});
  }
  as_json ? print_json({{"examples", listed}}) : print(table(rows));
  return kSucceeded;
}

}  // namespace

Strings example_names() {
  return keys_of(read_examples());
}

int init(runner::StateStore& /*state*/, const Arguments& arguments) {
  auto examples = read_examples();
  const std::string name = lowercase(trim(arguments.example));
  if (name.empty()) return list(examples, arguments.as_json);
  if (!examples.contains(name))
    bad_input("there is no example '{}'. {}", excerpt(name), suggest(name, keys_of(examples)));
  const Files& files = examples[name];
  const std::string folder = arguments.output.empty() ? name : arguments.output;
  for (const auto& [path, text] : files) {
    const std::string place = folder + "/" + path;
    const bool is_taken =
        fs::is_symlink(place) || is_folder(place) || (exists(place) && read_file(place) != text);
    if (is_taken) bad_input("{} exists. Name another folder: cogway init {} FOLDER", place, name);
  }
  for (const auto& [path, text] : files) {
    const std::string place = absolute_path(folder + "/" + path, current_folder());
    make_folders(parent_of(place));
    write_file(place, text, text.starts_with("#!") ? 0755 : 0644);
  }
  const std::string pipeline = files.contains("pipeline.py") ? "pipeline.py" : "pipeline.yaml";
  if (arguments.as_json) {
    print_json({{"folder", absolute_path(folder, current_folder())},
                {"pipeline", pipeline},
                {"files", keys_of(files)}});
  } else {
    print(std::format("Wrote {} to {}. Its README.md says more. To train:\n\n  cd {}\n  cogway run {}\n",
                      counted(files.size(), "file"), folder, shell_quote(folder), pipeline));
  }
  return kSucceeded;
}

}  // namespace cogway::cli
