#include "cli/completion.hpp"

#include "cli/examples.hpp"
#include "cli/parser.hpp"
#include "cli/terminal.hpp"
#include "runner/configuration.hpp"
#include "store/catalog.hpp"
#include "store/hosts.hpp"
#include "store/steps.hpp"

namespace cogway::cli {
namespace {

constexpr int kOfferFiles = 1;
constexpr int64_t kMostRuns = 30;
constexpr int64_t kMostSteps = 500;

struct Choice {
  std::string word;
  std::string description;
};
using Choices = std::vector<Choice>;

// Where the finished words have led.
struct Position {
  const CLI::App* command = nullptr;
  const CLI::Option* next = nullptr;  // What the next word is a value of, unless it is an option.
  bool must_be_value = false;
  std::string run = "last";
};

Choices choices_of(const Strings& words) {
  Choices choices;
  for (const auto& word : words) choices.push_back({word});
  return choices;
}

// As the help names it: RUN, FILE, auto|host|container.
std::string form_of(const CLI::Option& option) {
  return option.get_positional() ? option.get_name() : option.get_type_name();
}

const CLI::Option* positional_at(const CLI::App& command, size_t index) {
  const auto all = command.get_options([](const CLI::Option* each) { return each->get_positional(); });
  if (index < all.size()) return all[index];
  return !all.empty() && all.back()->get_items_expected_max() > 1 ? all.back() : nullptr;
}

Position follow(const CLI::App& top, const Strings& words) {
  Position position{&top};
  size_t positionals = 0;
  int values_due = 0;
  for (const auto& word : words) {
    if (values_due == 0 && word == "--") return {position.command, nullptr, true};
    const auto named = position.command->get_subcommands([&](auto* each) { return each->check_name(word); });
    if (values_due == 0 && word.size() > 1 && word.starts_with('-')) {
      position.next = position.command->get_option_no_throw(word);
      if (position.next != nullptr) values_due = position.next->get_items_expected_min();
    } else if (values_due == 0 && !named.empty()) {
      position.command = named.front();
    } else {
      const auto* taker = values_due > 0 ? position.next : positional_at(*position.command, positionals++);
      if (taker != nullptr && form_of(*taker) == "RUN") position.run = word;
      values_due = std::max(values_due - 1, 0);
    }
  }
  position.must_be_value = values_due > 0;
  if (values_due == 0) position.next = positional_at(*position.command, positionals);
  return position;
}

Choices stored(const std::string& form, const std::string& run) {
  const store::Home home = store::Home::from_environment();
  const store::HostLock host_lock(home);
  runner::StateStore state(home);
  Choices choices;
  if (form == "RUN") {
    choices.push_back({"last", "the newest run"});
    for (const auto& each : store::recent_runs(state.database, kMostRuns))
      choices.push_back({each.short_id(), std::format("{}, {}", each.name, local_timestamp(each.created))});
  } else if (form == "STEP") {
    const int64_t number = store::find_run(state.database, run).number;
    for (const auto& step : store::latest_steps(state.database, number, kMostSteps))
      choices.push_back({step.path});
  } else {
    for (const auto& entry :
         store::entries_of(state.database, form == "MODEL" ? store::kModel : store::kEndpoint))
      choices.push_back({entry.title});
  }
  return choices;
}

// Nothing if it may be a file.
std::optional<Choices> values_of(const CLI::Option& option, const Position& position) {
  const std::string form = form_of(option);
  const std::string type = option.get_type_name();
  if (form == "RUN" || form == "STEP" || form == "MODEL" || form == "ENDPOINT")
    return stored(form, position.run);
  if (option.get_name() == "--target") return choices_of(runner::target_names(current_folder()));
  if (position.command->get_name() == "init" && form == "NAME") return choices_of(example_names());
  // CLI::IsMember describes itself as "TEXT:{a,b}".
  if (const size_t brace = type.find('{'); brace != std::string::npos)
    return choices_of(split(type.substr(brace + 1, type.size() - brace - 2), ','));
  if (contains(form, "|") && form == lowercase(form)) return choices_of(split(form, '|'));
  return std::nullopt;
}

std::optional<Choices> choices_at(const Position& position, const std::string& typed) {
  const bool is_option = !position.must_be_value && typed.starts_with('-');
  if (!is_option && position.next != nullptr) return values_of(*position.next, position);
  if (position.must_be_value) return std::nullopt;
  const auto is_shown = [](const auto* each) { return !each->get_group().empty(); };
  Choices choices;
  for (const auto* command : position.command->get_subcommands(is_shown))
    choices.push_back({command->get_name(), command->get_description()});
  if (!is_option && !choices.empty()) return choices;
  for (const auto* option : position.command->get_options(is_shown)) {
    for (const auto& name : option->get_lnames()) choices.push_back({"--" + name, option->get_description()});
  }
  return choices;
}

}  // namespace

int complete(const Strings& words) {
  Strings finished = words.empty() ? Strings{""} : words;
  std::string typed = std::move(finished.back());
  finished.pop_back();
  std::string option;  // The first part of --option=value.
  if (const size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string::npos) {
    option = typed.substr(0, equals + 1);
    finished.push_back(typed.substr(0, equals));
    typed.erase(0, equals + 1);
  }
  Arguments unused;
  const CommandLine command_line(unused);
  try {
    const auto choices = choices_at(follow(command_line.definition(), finished), typed);
    if (!choices) return kOfferFiles;
    for (const auto& [word, description] : *choices) {
      if (word.starts_with(typed))
        print(option + printable(word) + (description.empty() ? "" : "\t" + printable(description)) + "\n");
    }
  } catch (const std::exception&) {
    return kSucceeded;  // The command itself will say what is wrong.
  }
  return kSucceeded;
}

}  // namespace cogway::cli
