#include "targets/local/process_writer.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "launcher/remote/order.hpp"
#include "targets/google_redirect.hpp"
#include "targets/local/host.hpp"
#include "targets/local/host_paths.hpp"
#include "targets/local/machine.hpp"
#include "targets/local/observation_scope.hpp"
#include "targets/local/replica_command.hpp"
#include "targets/local/step_data.hpp"
#include "targets/local/task_files.hpp"
#include "targets/local/wandb.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::local {
namespace {

class ProcessWriter {
 public:
  ProcessWriter(Draft& draft, const plan::Job& job, const Strings& gpus)
      : draft_(draft),
        job_(job),
        gpus_(gpus),
        footing_(draft.footing_of(job)),
        view_(draft, process_, runtime_.is_container) {}

  launcher::Process write() {
    process_.role = job_.member.role;
    if (is_in_gang()) process_.name = job_.member.name;
    const Strings& secrets = footing_.provisions.secrets;
    request_.secrets.insert(request_.secrets.end(), secrets.begin(), secrets.end());
    choose_home();

    StepData data(draft_, job_, footing_, view_);
    plan::Layout layout = make_layout();
    data.add_artifacts(layout);
    plan::Command command = plan::make_command(job_, layout);
    process_.argv = std::move(command.argv);
    add_outputs(command, layout);
    set_variables(command.environment);
    configure_wandb(draft_, job_, footing_, view_, process_);
    add_server_variables();
    finish_command();
    const std::string tensorboard = tensorboard_folder(process_);

    HostPaths host_paths(draft_, job_, footing_, view_, process_);
    if (!runtime_.is_container) host_paths.add(command.working_folder, home_);
    if (draft_.node && job_.program().wants_own_machine)
      view_.mount(draft_.launcher_path, draft_.launcher_path, true);
    data.add_volumes();
    if (job_.program().wants_own_machine)
      retain_task_files(draft_, job_, runtime_.is_container, view_, process_);
    data.add_attachments();
    data.add_fixed_inputs();
    add_kfp_paths(data);
    if (const auto* mount = launcher::innermost_mount(process_.mounts, tensorboard))
      request_.watched_folders.push_back(mount->source + tensorboard.substr(mount->target.size()));
    runtime_.is_container ? put_in_container(command.working_folder) : host_paths.wrap();
    if (!runtime_.is_container) add_replica_guard(draft_.home, job_, is_in_gang(), process_.argv);
    add_observation_scope(draft_, job_, footing_, process_);
    process_.may_start_warm = may_start_warm();
    return std::move(process_);
  }

 private:
  bool is_in_gang() const { return draft_.job.members.size() > 1; }

  bool may_start_warm() const {
    const Strings& argv = process_.argv;
    const Environment& variables = process_.environment;
    const bool is_usual = runtime_.wrapping.has_usual_loader && argv.size() > 3 && argv[0] == "sh" &&
                          (runtime_.skips_preamble || runtime_.wrapping.loader_position == 2);
    // Its interpreter must be able to serve the next step too, and to import nothing but the SDK.
    const bool is_in_usual_place = footing_.environment != nullptr && process_.mounts.empty() &&
                                   process_.working_folder == draft_.scratch.home &&
                                   variables.at("TMPDIR") == draft_.scratch.temporary;
    const auto steers_python = [](const auto& variable) {
      return (variable.first.starts_with("PYTHON") && variable.first != "PYTHONUNBUFFERED" &&
              variable.first != "PYTHONHASHSEED") ||
             variable.first == "LD_PRELOAD";
    };
    return draft_.settings.warm_start && draft_.settings.kind == Kind::Local && !is_in_gang() && is_usual &&
           is_in_usual_place && !runtime_.runs_pip && std::ranges::none_of(variables, steers_python);
  }

  void choose_home() {
    const bool is_retained = job_.program().wants_own_machine;
    if (runtime_.is_container) {
      home_ = draft_.containers.runs_as_caller() ? "/cogway-home" : "/root";
      if (draft_.containers.runs_as_caller() && !is_retained) view_.mount_empty(home_);
    } else if (is_retained) {
      home_ = get_retained_directory(draft_, job_) + "/home";
    } else {
      home_ = job_.rank == 0 || draft_.node ? draft_.scratch.home : draft_.new_folder("home");
    }
    view_.set_home(home_);
  }

  plan::Layout make_layout() const {
    plan::Layout layout{.folder = request_.output_folder};
    if (runtime_.needs_bucket_uris)
      request_.uri_prefix = layout.uri_prefix = std::format("gs://{}", kHostBucket);
    if (plan::path_of(request_.output_uri) != request_.output_uri) layout.folder_uri = request_.output_uri;
    // Scripts start one process for each GPU, and must start one on a machine without any.
    layout.gpu_count = job_.asks_for_gpus ? std::max<size_t>(gpus_.size(), 1) : 0;
    layout.address_of = [this](const std::string& rank) {
      if (draft_.node) return launcher::late_word("address-" + rank);
      const int64_t number = parse_integer(rank).value_or(0);
      return std::format("127.0.{}.{}", number / 250, number % 250 + 1);
    };
    layout.port_of = [this](const std::string& name) { return draft_.port_named(name); };
    return layout;
  }

  void add_outputs(const plan::Command& command, const plan::Layout& layout) {
    if (command.uses_folder || !job_.program().fixed_outputs.empty()) view_.add_writable(layout.folder);
    if (command.uses_folder && !layout.folder_uri.empty())
      view_.mount(layout.folder, plan::path_of(layout.folder_uri));
    add_special_outputs(request_, job_, command, layout);
  }

  void set_variables(const Environment& declared) {
    Environment& variables = process_.environment = inherited_variables(runtime_.is_container);
    const bool has_own_machine = job_.program().wants_own_machine;
    variables["PYTHONUNBUFFERED"] = "1";
    if (!runtime_.is_container || has_own_machine || draft_.containers.runs_as_caller())
      variables["HOME"] = home_;
    if (!runtime_.is_container) set_host_variables(variables);
    for (const auto* layer : {&declared, &footing_.provisions.variables}) {
      for (const auto& [name, value] : *layer) variables[name] = value;
    }
    view_.add_writable(variables["COGWAY_CHECKPOINT_DIR"] =
                           draft_.home.checkpoints(job_.run->id) + "/" + job_.step_id());
    variables["COGWAY_METRICS"] = request_.metrics_path;
    if (runtime_.is_container || has_own_machine) {
      request_.staging.files[request_.metrics_path] = "";
      view_.mount_owned(request_.metrics_path, request_.metrics_path);
    }
    add_step_variables(variables, job_, draft_.attempt);
    // A step that asks for no GPU gets none, unless it was told by name which to use.
    if (!gpus_.empty() || !variables.contains("CUDA_VISIBLE_DEVICES"))
      variables["CUDA_VISIBLE_DEVICES"] = join(gpus_, ",");
    if (!gpus_.empty()) variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";  // As nvidia-smi counts.
    if (draft_.node && has_own_machine) {
      variables["COGWAY_BARRIER"] = launcher::late_word("barrier");
    } else if (is_in_gang() && has_own_machine) {
      const std::string folder = draft_.shared_folder("barrier");
      view_.add_writable(folder);
      variables["COGWAY_BARRIER"] =
          std::format(R"sh(touch {0}/{1} && until [ "$(ls {0} | wc -l)" -ge {2} ]; do sleep 0.1; done)sh",
                      shell_quote(folder), job_.rank, draft_.job.members.size());
    }
  }

  // Such a step must leave no bytecode beside its own code, but compiling PyTorch anew would take it many
  // seconds. So its bytecode goes to a folder of the attempt's, in which only the libraries' parts last.
  void keep_libraries_bytecode(const python::VirtualEnvironment& environment, Environment& variables) {
    const std::string prefix = variables["PYTHONPYCACHEPREFIX"] = draft_.new_path("bytecode");
    const std::string kept = runtime_.uses_users_python
                                 ? draft_.home.step_cache() + "/bytecode/" + hash_of(environment.folder)
                                 : environment.folder + "/bytecode";
    view_.add_writable(prefix);
    view_.add_writable(kept);
    for (const auto& root : {environment.folder, parent_of(parent_of(environment.interpreter))}) {
      for (const std::string libraries : {fs::path(root) / "lib", fs::path(root) / "lib64"})
        request_.staging.folders.push_back(request_.staging.links[prefix + libraries] = kept + libraries);
    }
  }

  void set_host_variables(Environment& variables) {
    const auto* environment = footing_.environment;
    if (environment != nullptr && draft_.settings.kind != Kind::Local && contains(environment->folder, ":"))
      bad_environment(
          "the Python environment {} cannot be on a node's PATH, since its path has a ':'. Move the "
          "state directory to a path without one",
          environment->folder);
    variables["PATH"] = search_path_of(job_.program(), runtime_, environment, draft_.home);
    variables["TMPDIR"] = draft_.scratch.temporary;
    if (environment != nullptr) variables["VIRTUAL_ENV"] = environment->folder;
    const bool has_own_machine = job_.program().wants_own_machine;
    constexpr int kFirstWithPrefix = 8;
    const bool comes_with_packages =
        runtime_.uses_users_python || (runtime_.requirements && !runtime_.requirements->listed.empty());
    if (environment != nullptr && environment->minor >= kFirstWithPrefix &&
        (!runtime_.folder.empty() || (has_own_machine && comes_with_packages))) {
      keep_libraries_bytecode(*environment, variables);
    } else if (!runtime_.folder.empty()) {
      variables["PYTHONDONTWRITEBYTECODE"] = "1";
    }
    // Such a script counts on ~/.cache.
    if (!has_own_machine) variables["XDG_CACHE_HOME"] = draft_.home.step_cache();
    // pip then writes to the step's own home, or refuses: never to a Python that others use.
    if (environment == nullptr || (runtime_.runs_pip && !has_own_machine && !draft_.can_guard()))
      variables["PIP_USER"] = "1";
  }

  // Its own port only stays its own in a container with a network of its own.
  bool keeps_its_port() const { return runtime_.is_container && !shares_network(); }
  bool shares_network() const {
    return is_in_gang() || job_.group_size > 1 || draft_.settings.redirects_vertex ||
           draft_.containers.is_told_to_share_network();
  }

  void add_server_variables() {
    const Settings& settings = draft_.settings;
    Environment& variables = process_.environment;
    if (const int port = job_.program().server_port; port != 0)
      variables["AIP_HTTP_PORT"] = variables["COGWAY_PORT"] =
          std::to_string(keeps_its_port() ? port : settings.service_port);
    if (!settings.redirects_vertex) return;
    // The server tells from the token's end which attempt is calling.
    const std::string token =
        std::format("{}~{}~{}", settings.server_token, job_.run->id, draft_.attempt.token);
    if (footing_.image != nullptr) variables.try_emplace("PYTHONPATH", footing_.image->python_path);
    const std::string shim = redirect_google(draft_.home, settings.server_address, token, variables);
    request_.secrets.push_back(settings.server_token);
    if (runtime_.is_container) view_.mount(shim, shim, true);
  }

  void finish_command() {
    const Provisions& provisions = footing_.provisions;
    expand_and_reveal(process_, words_of(job_, provisions.variables, provisions.marked_secrets));
    Strings& argv = process_.argv;
    adapt_python(argv, runtime_.wrapping, draft_.settings, request_.staging, [this] {
      std::string folder = draft_.new_path("component");
      view_.add_writable(folder);
      return folder;
    });
    if (runtime_.skips_preamble) argv.erase(argv.begin(), argv.begin() + python::kPreambleLength);
    check_arguments(process_);
  }

  bool is_named(std::string_view path) const { return names(process_, path); }

  void add_kfp_paths(StepData& data) {
    if (runtime_.needs_bucket_uris)
      request_.staging.links[std::format("{}/{}", view_.mount_empty("/gcs"), kHostBucket)] = "/";
    data.add_buckets(is_named("/gcs") ? plan::known_words(job_) : Strings());
    const std::string& workspace = job_.run->workspace;
    const bool names_kfp_workspace = is_named(kKfpWorkspace);
    if (names_kfp_workspace) view_.mount(workspace, std::string(kKfpWorkspace));
    if (names_kfp_workspace || is_named(workspace)) view_.add_writable(workspace);
  }

  // Artifacts may lie under the root too, but the step was not told of the root through them.
  bool names_root() const {
    const plan::Command portable = plan::make_portable_command(job_);
    const auto holds_it = [&](const auto& input) {
      return input.second && !plan::holds_artifacts(*input.second) &&
             contains(text_of(*input.second), job_.run->root);
    };
    return contains(join(portable.argv, " "), job_.run->root) ||
           std::ranges::any_of(portable.inputs, holds_it);
  }

  void put_in_container(const std::string& working_folder) {
    if (!plan::is_remote(job_.run->root) && names_root()) view_.mount(job_.run->root, job_.run->root);
    // An output that the step leaves at a path of its own must be within reach when the container has gone.
    if (job_.program().mentions("set_path(") || job_.program().mentions("custom_path"))
      view_.mount_empty("/tmp");
    const std::string notes = draft_.shared_folder("notes");
    view_.add_writable(notes);
    request_.stop_marker = notes + "/stopped";
    ContainerNeeds needs{gpus_, view_.owned_folders(), footing_.provisions.shared_memory_limit,
                         working_folder, shares_network()};
    if (job_.program().server_port != 0 && keeps_its_port())
      needs.published_port = draft_.settings.service_port;
    if (footing_.provisions.has_shared_memory && needs.shared_memory == 0)
      needs.shared_memory = total_memory() / 2;
    for (const auto& output : request_.outputs) {
      if (job_.rank == 0 && !output.fixed_path.empty())
        needs.outputs.push_back({output.fixed_path, output.path});
    }
    draft_.containers.wrap(request_, process_, job_, *footing_.image, needs);
  }

  Draft& draft_;
  launcher::Request& request_ = draft_.request;
  const plan::Job& job_;
  const Strings& gpus_;
  const Footing footing_;
  const Runtime& runtime_ = footing_.runtime;
  launcher::Process process_;
  View view_;
  std::string home_;
};

}  // namespace

launcher::Process write_process(Draft& draft, const plan::Job& job, const Strings& gpus) {
  return ProcessWriter(draft, job, gpus).write();
}

}  // namespace cogway::targets::local
