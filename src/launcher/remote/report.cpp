#include "launcher/remote/report.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "launcher/remote/tools.hpp"
#include "storage/content.hpp"
#include "storage/rclone.hpp"

namespace cogway::launcher {
namespace {

// Repeating a shorter attempt, should its pod vanish unseen, costs less than archiving each one would.
constexpr Millis kShortestArchivedAttempt = 20'000;
// Kubernetes keeps 4096 bytes of a container's last message, and 12288 for a whole pod.
constexpr size_t kLongestLastMessage = 4000;
constexpr const char* kLastMessage = "/dev/termination-log";
// Each piece is an object in a bucket, so they get rarer as the attempt goes on.
constexpr Millis kShortestPostInterval = 1000;
constexpr Millis kLongestPostInterval = 30'000;

}  // namespace

std::optional<Exit> Report::refusal() const {
  if (order_.exit_path.empty()) return std::nullopt;
  auto earlier = decode_exit(read_file_if_present(order_.exit_path).value_or(""));
  if (earlier && (earlier->ending == Ending::Succeeded || !order_.claim_path.empty())) return earlier;
  if (order_.claim_path.empty()) return std::nullopt;
  make_folders(parent_of(order_.claim_path));
  if (try_open(order_.claim_path, O_WRONLY | O_CREAT | O_EXCL)) return std::nullopt;
  if (errno != EEXIST) system_failure("create", order_.claim_path);
  return Exit{.ending = Ending::Interrupted, .detail = "its scheduler stopped it, and started it anew"};
}

std::optional<Millis> Report::send_news() {
  // One piece at a time, since a step that floods its log must not keep its launcher from all else.
  if (order_.stream_folder.empty()) return send_piece() ? std::optional(0) : std::nullopt;
  const Millis interval = std::clamp((now() - born_) / 20, kShortestPostInterval, kLongestPostInterval);
  if (now() - posted_at_ >= interval) {
    send_piece();
    posted_at_ = now();
  }
  return posted_at_ + interval - now();
}

bool Report::send_piece() {
  const bool posts = !order_.stream_folder.empty();
  const std::string piece = posts || order_.prints_stream ? stream_.next(posts) : "";
  if (piece.empty()) return false;
  if (order_.prints_stream) std::ignore = write_all(STDOUT_FILENO, piece);
  Findings ignored;  // The log is not worth the attempt.
  ignored.attempt("", [&] {
    if (posts && pieces_ == 0) make_folders(order_.stream_folder);
    if (posts) publish_file(std::format("{}/{:08}.piece", order_.stream_folder, pieces_++), piece);
  });
  return true;
}

void Report::archive(const std::string& record) const {
  const Request& request = order_.request;
  provide_rclone(order_);
  write_file(order_.work_folder + "/exit", record);
  for (const auto& [path, name] : {std::pair{order_.work_folder + "/exit", ".exit"},
                                   {request.log_path, ".log"},
                                   {request.metrics_path, ".metrics"}}) {
    if (exists(path))
      run_program(storage::transfer_command("copyto", path, order_.archive + name), request.tool_environment);
  }
}

void Report::finish(const Exit& exit) {
  while (send_piece()) {
  }
  const std::string record = encode(exit);
  const bool is_short = record.size() <= kLongestLastMessage;
  Findings ignored;  // Each way stands in for the others.
  ignored.attempt("", [&] {
    if (order_.prints_stream && is_short && exists(kLastMessage)) write_file(kLastMessage, record);
  });
  if (order_.prints_stream) std::ignore = write_all(STDOUT_FILENO, stream_.last(exit));
  ignored.attempt("", [&] {
    if (!order_.archive.empty() && (!is_short || now() - born_ >= kShortestArchivedAttempt)) archive(record);
  });
  if (order_.exit_path.empty()) return;
  make_folders(parent_of(order_.exit_path));
  publish_file(order_.exit_path, record);
}

Json survey(const std::string& folder) {
  Json signatures = Json::object();
  for (const auto& step : list_folder(folder)) {
    for (const auto& name : step.starts_with('.') ? Strings() : list_folder(folder + "/" + step)) {
      const std::string path = std::format("{}/{}/{}", folder, step, name);
      if (!name.starts_with('.')) signatures[path] = storage::signature_of(path).text;
    }
  }
  return signatures;
}

}  // namespace cogway::launcher
