#include "cli/command_line.hpp"

#include "base/embedded.hpp"
#include "cli/parser.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

constexpr const char* kOverview = R"(Examples:
  cogway init speaker                    write a working pipeline to start from
  cogway run pipeline.py -p epochs=3     compile and run; unchanged steps come from the cache
  cogway check pipeline.yaml             what would run, where, and what is wrong
  cogway why last train                  why that step was not cached
  cogway resume last                     go on after a crash, a failure or Ctrl-C

RUN is a run's id, a unique prefix of one, or `last`. State is kept in $COGWAY_HOME.
Exit status: 0 succeeded, 1 the run failed, 2 bad input (nothing started), 130 canceled.)";

void refuse_bare_parameter(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || argument.find_first_of("./") < equals) return;
  if (!exists(argument) && !contains(argument, ".py:"))
    bad_input("unexpected argument '{0}'. For a parameter, write -p {0}", excerpt(argument));
}

}  // namespace

CommandLine::CommandLine(Arguments& arguments) : arguments_(arguments) {
  app_.set_version_flag("-V,--version", "cogway " + std::string(embedded::version()));
  app_.footer(kOverview);
  app_.require_subcommand(0, 1);
  CLI::App& start = add("init", init, "Write a working pipeline to start from",
                        "  cogway init                  lists the examples\n  cogway init gpt2 my-gpt2");
  start.add_option("NAME", arguments_.example, "An example");
  start.add_option("FOLDER", arguments_.output, "Where it goes (NAME)");
  add_driving_commands();
  add_reading_commands();
  add_gc();
  add_settings(add("doctor", doctor, "Say what this machine and the targets have and lack, with the fixes",
                   "  cogway doctor\n  cogway doctor --target cluster"));
  add_serve();
  add_models();
  add_endpoints();
  add_printing_commands();
}

Command CommandLine::parse(int argc, char** argv) {
  try {
    app_.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    explain(error);
  }
  refuse_bare_parameter(arguments_.submission.file);
  if (chosen_ == nullptr) {
    print_error(app_.help());
    bad_input("name a command");
  }
  return chosen_;
}

CLI::App& CommandLine::add(const char* name, Command command, const char* description, const char* examples,
                           CLI::App* group) {
  CLI::App& app = *(group != nullptr ? group : &app_)->add_subcommand(name, description);
  app.footer(std::string("Examples:\n") + examples);
  app.callback([this, command] { chosen_ = command; });
  app.add_flag("--json", arguments_.as_json, "Print one JSON document on standard output");
  return app;
}

void CommandLine::add_run_argument(CLI::App& app) {
  app.add_option("RUN", arguments_.run, "A run's id, a unique prefix of one, or `last`")->required();
}

// These options are settings of cogway.yaml, and are read by the same code.
void CommandLine::add_setting(CLI::App& app, const char* names, const char* key, const char* form,
                              const char* description) {
  const auto set = [this, key](const std::string& value) { arguments_.submission.settings[key] = value; };
  app.add_option_function<std::string>(names, set, description)
      ->type_name(form)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void CommandLine::add_repeated(CLI::App& app, const char* names, const char* form, const char* description,
                               const std::function<void(const Strings&)>& take) {
  const auto take_all = [take](const CLI::results_t& values) {
    take(values);
    return true;
  };
  app.add_option(names, take_all, description)
      ->type_name(form)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void CommandLine::add_list_setting(CLI::App& app, const char* names, const char* key, const char* form,
                                   const char* description) {
  add_repeated(app, names, form, description,
               [this, key](const Strings& values) { arguments_.submission.settings[key] = values; });
}

void CommandLine::add_settings(CLI::App& app) {
  runner::Submission& submission = arguments_.submission;
  add_list_setting(app, "--env", "env", "NAME[=VALUE]", "A variable for every step");
  add_list_setting(app, "--secret", "secrets", "NAME[=@FILE]",
                   "A variable that is never stored, and is masked in logs");
  add_list_setting(app, "--env-file", "env_file", "FILE", "Variables in a dotenv file");
  add_list_setting(app, "--secret-file", "secret_file", "FILE", "Secrets in a dotenv file");
  add_setting(app, "--target", "target", "NAME",
              "local, kubernetes, slurm, vertex, or a target in cogway.yaml");
  add_setting(app, "--vertex", "vertex", "local|google",
              "Where the steps' calls to Vertex AI and Cloud Storage go");
  add_setting(app, "--root", "root", "FOLDER|URI", "Where artifacts go");
  add_setting(app, "--runtime", "runtime", "auto|host|container", "Where steps run");
  add_list_setting(app, "--image", "images", "FROM=TO", "Swap an image for another, or for host:FOLDER");
  add_list_setting(app, "--bucket", "buckets", "URI=FOLDER", "Let a folder stand for a bucket");
  add_list_setting(app, "--nfs", "nfs", "SERVER:/PATH=FOLDER", "Let a folder stand for an NFS share");
  add_list_setting(app, "--pin", "pins", "PACKAGE==VERSION",
                   "Override a package's version in Python components");
  add_setting(app, "--python", "python", "ENV",
              "An environment of yours for steps on the host; none is built");
  add_setting(app, "--requirements", "requirements", "FILE",
              "The packages of steps that run on the host in place of their image");
  add_setting(app, "-j,--jobs", "jobs", "N", "Run at most N steps at once");
  app.add_flag_callback(
      "--no-cache", [&] { submission.settings["cache"] = false; }, "Run every step, whatever is cached");
  app.add_flag_callback(
      "--fit", [&] { submission.settings["fit"] = true; },
      "Shrink CPU, memory and GPU requests to this machine");
  add_setting(app, "--timeout", "timeout", "DURATION", "The run's time limit, such as 7d");
  add_setting(app, "--step-timeout", "step_timeout", "DURATION", "The time limit of each attempt at a step");
  add_setting(app, "--grace", "grace", "DURATION", "The time from SIGTERM to SIGKILL (30s)");
}

void CommandLine::add_pipeline_options(CLI::App& app, bool is_file_required) {
  runner::Submission& submission = arguments_.submission;
  app.add_option("FILE", submission.file,
                 "FILE.py[:NAME], a compiled YAML, JSON, zip or tar.gz file, or SkyPilot YAML")
      ->required(is_file_required);
  add_repeated(app, "-p,--param", "NAME=VALUE", "A parameter, or an input artifact's path",
               [&](const Strings& values) { submission.parameters = values; });
  app.add_option("--params", submission.parameters_file, "Parameters in a YAML or JSON file")
      ->type_name("FILE");
  add_settings(app);
}

void CommandLine::add_driving_commands() {
  CLI::App& start = add("run", run, "Run a pipeline",
                        "  cogway run pipeline.py -p epochs=3 -p 'layers=[64, 32]'\n"
                        "  cogway run pipeline.yaml --params big.yaml --secret HF_TOKEN --detach\n"
                        "  cogway run sky_task.yaml --env BUCKET=data --bucket s3://data=./data\n"
                        "  cogway run a100_job.json --fit --image gcr.io/team/trainer=host:./trainer");
  CLI::App& preview =
      add("check", check, "Show what would run, where, what is cached and what is wrong",
          "  cogway check pipeline.py -p epochs=3\n  cogway check pipeline.yaml --runtime host --json");
  CLI::App& go_on = add("resume", resume, "Go on with a run that was abandoned, failed or canceled",
                        "  cogway resume last\n  cogway resume 3f2a pipeline.py     with a fixed pipeline, "
                        "keeping what still holds");
  add_run_argument(go_on);
  go_on.add_flag("--keep-checkpoint", arguments_.submission.keeps_checkpoints,
                 "Let changed steps continue from their old checkpoints; their results are not cached");
  for (CLI::App* app : {&start, &preview, &go_on}) add_pipeline_options(*app, app != &go_on);
  for (CLI::App* app : {&start, &go_on})
    app->add_flag("--detach", arguments_.detach, "Go on in the background, and print the run's id");
  add_run_argument(
      add("cancel", cancel, "Stop a run; a second cancel skips the grace period", "  cogway cancel last"));
}

void CommandLine::add_reading_commands() {
  const auto add_step_argument = [&](CLI::App& app) {
    add_run_argument(app);
    return app.add_option("STEP", arguments_.step, "A step's path or name");
  };
  add("runs", runs, "List runs, newest first", "  cogway runs -n 100 --json")
      .add_option("-n,--limit", arguments_.most_runs, "How many (20)")
      ->check(CLI::PositiveNumber);
  add_step_argument(add("show", show, "Show a run, or one step with its attempts and lineage",
                        "  cogway show last\n  cogway show last train --json"));
  CLI::App& log = add("logs", logs, "Print the logs of a run or a step",
                      "  cogway logs last train -f\n  cogway logs 3f2a 'for-loop-1[2]/train'");
  add_step_argument(log);
  log.add_flag("-f,--follow", arguments_.follow, "Keep printing until the step or run ends");
  log.add_option("--attempt", arguments_.attempt, "Only this attempt, counted from 1")
      ->check(CLI::PositiveNumber);
  add_step_argument(add("why", why, "Say why a step ran, or came from the cache", "  cogway why last train"))
      ->required();
  add("compare", compare, "Show how runs differ in parameters, steps and results",
      "  cogway compare 3f2a last")
      .add_option("RUN", arguments_.runs, "Two or more runs")
      ->required();
  CLI::App& report = add("report", write_report, "Write a run as one HTML file, or as Markdown",
                         "  cogway report last -o run.html\n  cogway report last >> NOTES.md");
  add_run_argument(report);
  report.add_option("-o,--output", arguments_.output, "A name that ends in .html or .md")->type_name("FILE");
  report.add_option("--format", arguments_.format, "If the name does not say")
      ->check(CLI::IsMember({"html", "markdown"}));
}

void CommandLine::add_gc() {
  runner::GarbageRules& rules = arguments_.garbage;
  CLI::App& app = add("gc", gc, "Free space by removing old runs",
                      "  cogway gc --dry-run                  what ended more than 30 days ago\n"
                      "  cogway gc --max-size 200G --keep 3f2a");
  const auto set_age = [&](const std::string& text) {
    rules.older_than = parse_duration(text);
    if (!rules.older_than)
      bad_input("--older-than: '{}' is not a duration. Give one such as 12h or 30d", excerpt(text));
  };
  const auto set_size = [&](const std::string& text) {
    const auto bytes = parse_quantity(text);
    if (!bytes || (*bytes > 0 && text.ends_with('m')))
      bad_input("--max-size: '{}' is not a size. Give one such as 500M or 200G", excerpt(text));
    rules.max_bytes = static_cast<int64_t>(*bytes);
  };
  app.add_option_function<std::string>("--older-than", set_age, "Remove runs that ended this long ago (30d)")
      ->type_name("DURATION");
  app.add_option_function<std::string>("--max-size", set_size, "Remove the oldest runs until all fit in this")
      ->type_name("SIZE");
  add_repeated(app, "--keep", "RUN", "Keep this run, and all that it uses",
               [&](const Strings& values) { rules.keep = values; });
  add_repeated(
      app, "--root", "DIRECTORY", "Also delete the outputs that removed runs have under this directory",
      [&](const Strings& values) {
        for (const auto& value : values) {
          if (!is_folder(rules.roots.emplace_back(absolute_path(value, current_folder()))))
            bad_input("--root: '{}' is not a directory. Give the one that the runs wrote to", excerpt(value));
        }
      });
  app.add_flag("--environments", rules.all_environments,
               "Remove all Python environments, so that packages are resolved anew");
  app.add_flag("--dry-run", rules.is_dry_run, "Only say what would go");
}

void CommandLine::explain(const CLI::ParseError& error) {
  const CLI::App* innermost = &app_;
  std::string words = "cogway";
  while (!innermost->get_subcommands().empty())
    words += " " + (innermost = innermost->get_subcommands().front())->get_name();
  const CLI::App& app = *innermost;
  const bool is_command = &app != &app_ && app.get_require_subcommand_min() == 0;
  const std::string help = std::format("See `{} --help`", words);
  const Strings unknown = app.remaining();
  if (unknown.empty()) bad_input("{}. {}", error.what(), help);
  const std::string word = unknown.front().substr(0, unknown.front().find('='));
  if (is_command && !word.starts_with('-')) {
    if (app.get_option_no_throw("--param") != nullptr) {
      refuse_bare_parameter(arguments_.submission.file);
      refuse_bare_parameter(unknown.front());
    }
    bad_input("unexpected argument '{}'. {}", excerpt(word), help);
  }
  Strings names;
  for (const auto* command :
       app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); }))
    names.push_back(command->get_name());
  for (const auto* option : app.get_options()) {
    if (is_command && !option->get_lnames().empty()) names.push_back("--" + option->get_lnames().front());
  }
  bad_input("there is no {} '{}'. {}", is_command ? "option" : "command", excerpt(word),
            suggest(word, names));
}

Command parse_command_line(int argc, char** argv, Arguments& arguments) {
  return CommandLine(arguments).parse(argc, argv);
}

}  // namespace cogway::cli
