#include "launcher/remote/stream.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "launcher/metrics_mask.hpp"

namespace cogway::launcher {
namespace {

constexpr size_t kMostRead = size_t{1} << 20;
// After a rotation, the text before the first mark is lost.
constexpr int64_t kBytesBetweenMarks = 16384;
constexpr Millis kTimeBetweenMarks = 30'000;
// A runtime that mends invalid UTF-8 shifts the text by a few bytes, which is no loss to speak of.
constexpr int64_t kSmallestExplainedGap = 256;

constexpr std::string_view kOpen = "\x1b_cogway;";
constexpr std::string_view kClose = "\x1b\\";
constexpr std::string_view kGoesOn = "\x1b_cogway;+\x1b\\";
// Runtimes drop a carriage return that ends a line.
constexpr std::string_view kEndsHere = "\x1b_cogway;.\x1b\\";

std::string mark(std::string_view kind, std::string_view text) {
  return std::format("{}{};{}{}", kOpen, kind, text, kClose);
}

bool consume_end(std::string_view& text, std::string_view end) {
  const bool is_there = text.ends_with(end);
  if (is_there) text.remove_suffix(end.size());
  return is_there;
}

// Takes the number before the next `end`.
std::optional<int64_t> consume_number(std::string_view& text, std::string_view end) {
  const size_t at = text.find(end);
  if (at == std::string_view::npos) return std::nullopt;
  const auto number = parse_integer(text.substr(0, at));
  text.remove_prefix(at + end.size());
  return number;
}

}  // namespace

std::string Tail::read(bool whole_lines) {
  const Fd file = try_open(path_, O_RDONLY);
  const off_t size = file ? lseek(file.get(), 0, SEEK_END) : 0;
  if (size <= offset_) return "";
  std::string bytes(std::min(static_cast<size_t>(size - offset_), kMostRead), '\0');
  bytes.resize(
      static_cast<size_t>(std::max<ssize_t>(0, pread(file.get(), bytes.data(), bytes.size(), offset_))));
  const size_t whole = bytes.rfind('\n') + 1;
  if (whole_lines && (whole > 0 || bytes.size() < kMostRead)) bytes.resize(whole);
  offset_ += std::ssize(bytes);
  return bytes;
}

std::string StreamWriter::next(bool stands_alone) {
  std::string piece;
  int64_t offset = log_.offset();
  // The step's own output must not pass for a mark.
  const std::string text = replace_all(log_.read(), kOpen, "?" + std::string(kOpen.substr(1)));
  for (std::string_view rest = text; !rest.empty();) {
    if ((stands_alone && piece.empty()) || offset - marked_offset_ >= kBytesBetweenMarks ||
        (piece.empty() && now() - marked_at_ >= kTimeBetweenMarks)) {
      piece += mark("at", std::to_string(marked_offset_ = offset));
      marked_at_ = now();
    }
    std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    offset += std::ssize(line);
    const bool is_whole = consume_end(line, "\n");
    piece.append(line).append(!is_whole ? kGoesOn : line.ends_with('\r') ? kEndsHere : "") += '\n';
  }
  offset = metrics_.offset();
  std::string metrics = metrics_.read(true);
  mask_metrics(mask_, metrics);
  for (size_t start = 0, end = 0; (end = metrics.find('\n', start)) != std::string::npos; start = end + 1)
    piece += mark("metric", std::format("{};{}", offset + static_cast<int64_t>(start),
                                        metrics.substr(start, end - start))) +
             "\n";
  return piece;
}

std::string StreamWriter::last(const Exit& exit) const {
  return mark("at", std::to_string(log_.offset())) + mark("exit", trim(encode(exit))) + "\n";
}

FileCopy::FileCopy(std::string path) : path_(std::move(path)) {
  if (exists(path_)) size_ = static_cast<int64_t>(fs::file_size(path_));
  gap_ = parse_integer(read_file_if_present(path_ + ".gap").value_or("")).value_or(0);
}

void FileCopy::put(int64_t offset, std::string_view bytes, bool explains) {
  if (const int64_t missed = offset - size_ - gap_; missed > 0) {
    if (explains && missed >= kSmallestExplainedGap) {
      const std::string line =
          std::format("\ncogway: the cluster no longer had {} of the log here\n", format_bytes(missed));
      unwritten_ += line;
      size_ += std::ssize(line);
    }
    flush();
    write_file(path_ + ".gap", std::to_string(gap_ = offset - size_));
  }
  bytes.remove_prefix(std::min(bytes.size(), static_cast<size_t>(size_ + gap_ - offset)));
  unwritten_ += bytes;
  size_ += std::ssize(bytes);
}

void FileCopy::flush() {
  if (unwritten_.empty()) return;
  // As on this machine, a full disk loses log, not work.
  const Fd file = try_open(path_, O_WRONLY | O_CREAT | O_APPEND);
  if (file) std::ignore = write_all(file.get(), unwritten_);
  unwritten_.clear();
}

void StreamReader::restart() {
  line_.clear();
  offset_.reset();
}

void StreamReader::take(std::string_view bytes) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    take_line(line_.append(bytes.substr(0, end)));
    line_.clear();
    bytes.remove_prefix(end + 1);
  }
  line_ += bytes;
  log_.flush();
  metrics_.flush();
}

void StreamReader::take_line(std::string_view line) {
  const auto opens = [&](std::string_view kind) {
    return line.starts_with(kOpen) && consume(line, std::format("{}{};", kOpen, kind));
  };
  if (opens("at")) offset_ = consume_number(line, kClose);
  if (opens("metric")) {
    const auto offset = consume_number(line, ";");
    if (offset && consume_end(line, kClose)) metrics_.put(*offset, std::string(line) + "\n", false);
  } else if (opens("exit")) {
    if (offset_) log_.put(*offset_, "", true);
    if (consume_end(line, kClose)) exit_ = decode_exit(std::string(line) + "\n");
  } else if (offset_) {
    const bool goes_on = consume_end(line, kGoesOn);
    consume_end(line, kEndsHere);
    const std::string text = std::string(line) + (goes_on ? "" : "\n");
    log_.put(*offset_, text, true);
    *offset_ += std::ssize(text);
  } else {
    stray_line_ = excerpt(line, 300);
  }
}

}  // namespace cogway::launcher
