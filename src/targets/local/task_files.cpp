#include "targets/local/task_files.hpp"

#include <algorithm>

#include "launcher/retained_files.hpp"
#include "store/retained_files.hpp"

namespace cogway::targets::local {
namespace {

// A mount would hide what the image has in its home, so the files that are newer than $0 are copied to $1.
// The trap lets this outlast a SIGTERM, which the task gets too.
constexpr std::string_view kCopyHomeScript = R"sh(trap : TERM
"${{@:2}}"
status=$?
cd && find . -xdev \( {} \) -prune -o ! -type d -newer "$0" -exec sh -c 'cp -a --parents "$@" "$0"' "$1" {{}} +
exit $status)sh";

void copy_home_at_exit(Draft& draft, const plan::Job& job, const std::string& retained_home, View& view,
                       launcher::Process& process) {
  Strings exclusions{"-path ./sky_workdir"};
  for (const char* path : launcher::kDiscardedHomePaths)
    exclusions.push_back(std::format("-path ./{}", path));
  for (const auto& attachment : job.program().attachments) {
    if (attachment.target.starts_with("~/"))
      exclusions.push_back("-path " + shell_quote("." + attachment.target.substr(1)));
  }
  const std::string start_marker = draft.new_path("start");
  draft.request.staging.files[start_marker] = "";
  view.mount(start_marker, start_marker, true);
  view.mount_owned(retained_home, retained_home);
  process.argv.insert_range(process.argv.begin(),
                            Strings{"bash", "-c", std::format(kCopyHomeScript, join(exclusions, " -o ")),
                                    start_marker, retained_home});
}

}  // namespace

std::string get_retained_directory(const Draft& draft, const plan::Job& job) {
  return std::format("{}/{}-{}{}", store::get_retained_files_root(draft.home, job.run->id),
                     file_name_for(job.task->name), draft.attempt.token,
                     draft.job.members.size() > 1 ? std::format(".{}", job.rank) : "");
}

std::string stage_retained_directory(Draft& draft, const plan::Job& job) {
  return draft.request.staging.private_folders.emplace_back(get_retained_directory(draft, job));
}

void retain_task_files(Draft& draft, const plan::Job& job, bool is_container, View& view,
                       launcher::Process& process) {
  const std::string directory = stage_retained_directory(draft, job);
  const std::string home = draft.request.staging.folders.emplace_back(directory + "/home");
  // These go even if the launcher is killed. A deeper path could lead through a symlink of the task's.
  for (const char* path : launcher::kDiscardedHomePaths) {
    if (!contains(path, "/")) draft.request.traces.folders.push_back(home + "/" + path);
  }
  view.retain_writes_in(directory);
  if (!is_container) return;
  if (draft.containers.runs_as_caller()) {
    view.mount_private(home, "~");
    return;
  }
  constexpr const char* kWorkdir = "~/sky_workdir";
  if (!std::ranges::contains(job.program().attachments, kWorkdir, &plan::Attachment::target))
    view.mount_private(draft.request.staging.folders.emplace_back(home + "/sky_workdir"), kWorkdir);
  copy_home_at_exit(draft, job, home, view, process);
}

}  // namespace cogway::targets::local
