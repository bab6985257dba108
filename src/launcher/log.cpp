#include "launcher/log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <ranges>

#include "base/credential_scanner.hpp"
#include "base/format.hpp"
#include "launcher/secret_encodings.hpp"

namespace cogway::launcher {
namespace {

constexpr size_t kMaskContextLength = 64;
// Encoders wrap base64 at 60, 64 or 76 columns.
constexpr size_t kMinWrappedLineLength = 60;
constexpr size_t kPartialMatch = std::string_view::npos;

bool follows_base64_line(std::string_view text, size_t offset) {
  if (offset > 0 && text[offset] == '\n' && text[offset - 1] == '\r') --offset;
  return offset >= kMinWrappedLineLength &&
         std::ranges::all_of(text.substr(offset - kMinWrappedLineLength, kMinWrappedLineLength), [](char c) {
           return credentials::is_token_character(c) || c == '+' || c == '/';
         });
}

// Returns the end of `pattern` if it is at `offset`, kPartialMatch if `text` ends within it, or else 0.
size_t match_pattern(std::string_view text, size_t offset, std::string_view pattern, bool may_wrap) {
  for (size_t index = 0; index < pattern.size(); ++offset) {
    if (offset == text.size()) return kPartialMatch;
    const char c = text[offset];
    if (c == pattern[index]) {
      ++index;
    } else if (!may_wrap || (c != '\n' && c != '\r') || !follows_base64_line(text, offset)) {
      return 0;
    }
  }
  return offset;
}

}  // namespace

Mask::Mask(const Strings& secrets, Scope scope) : scope_(scope) {
  SecretEncodings encodings;
  for (const auto& secret : secrets) encodings.add(secret);
  for (const auto& text : encodings.literal) patterns_.push_back({text, false});
  for (const auto& text : encodings.base64) patterns_.push_back({text, true});
}

std::string Mask::pass(std::string_view piece, bool is_last) {
  const size_t begin = context_.size();
  const std::string text = std::move(context_).append(held_).append(piece);
  size_t end = text.size();
  std::vector<std::pair<size_t, size_t>> matches;
  for (const auto& [pattern, may_wrap] : patterns_) {
    for (size_t at = text.find(pattern.front(), begin); at != std::string::npos;
         at = text.find(pattern.front(), at + 1)) {
      const size_t match_end = match_pattern(text, at, pattern, may_wrap);
      if (match_end == kPartialMatch && !is_last) end = std::min(end, at);
      if (match_end != kPartialMatch && match_end != 0) matches.emplace_back(at, match_end);
    }
  }
  if (scope_ == Scope::AnyCredential) {
    const credentials::Scan scan = credentials::Scanner(text, is_last).scan(begin);
    end = std::min(end, scan.undecided_begin);
    for (const auto& match : scan.matches | std::views::reverse) {
      matches.emplace_back(match.begin, match.end);
      // The next scan only finds a password again if it starts no later than its user name.
      if (match.context_begin < end && end <= match.begin) end = std::max(match.context_begin, begin);
    }
  }
  std::ranges::sort(matches);

  std::string masked;
  size_t done = begin + held_and_masked_;
  for (const auto& [first, past] : matches) {
    if (first >= end) break;
    if (first >= done) masked.append(text, done, first - done).append("***");
    done = std::max(done, past);
  }
  if (done < end) masked.append(text, done, end - done);
  const size_t context_length = is_last ? 0 : std::min(end, kMaskContextLength);
  context_ = text.substr(end - context_length, context_length);
  held_ = text.substr(end);
  held_and_masked_ = done > end ? done - end : 0;
  return masked;
}

void Log::write(std::string_view output) {
  append(mask_.pass(output));
}

void Log::say(std::string_view message) {
  close();
  write(std::format("{}cogway: {}\n", at_line_start_ ? "" : "\n", message));
}

void Log::close() {
  append(mask_.pass("", true));
}

void Log::append(std::string_view text) {
  if (text.empty()) return;
  if (!file_) file_ = try_open(path_, O_WRONLY | O_CREAT | O_APPEND);
  if (!file_ || !write_all(file_.get(), text))
    ran_out_of_space_ = ran_out_of_space_ || errno == ENOSPC || errno == EDQUOT;
  at_line_start_ = text.ends_with('\n');
}

}  // namespace cogway::launcher
