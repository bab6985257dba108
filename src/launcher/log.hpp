#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace cogway::launcher {

// Replaces secrets and their encoded forms in a stream, however it is cut into pieces.
class Mask {
 public:
  // `AnyCredential` adds the passwords in URLs and the well-known tokens that are not among `secrets`.
  enum class Scope { GivenSecrets, AnyCredential };

  explicit Mask(const Strings& secrets, Scope scope = Scope::GivenSecrets);

  // Holds back an end that could be the beginning of a secret, unless this piece is the last.
  std::string pass(std::string_view piece, bool is_last = false);
  bool is_empty() const { return patterns_.empty() && scope_ == Scope::GivenSecrets; }

 private:
  struct Pattern {
    std::string text;
    bool may_wrap = false;
  };

  std::vector<Pattern> patterns_;
  Scope scope_;
  std::string context_;  // The end of the input that has been passed on already.
  std::string held_;
  size_t held_and_masked_ = 0;  // Bytes at the start of held_ that the last *** already stands for.
};

// An attempt's output. The file only appears with its first byte, and a full disk loses log, not work.
class Log {
 public:
  Log(std::string path, const Strings& secrets)
      : path_(std::move(path)), mask_(secrets, Mask::Scope::AnyCredential) {}

  void write(std::string_view output);
  // A line from Cogway itself.
  void say(std::string_view message);
  void close();

  const std::string& path() const { return path_; }
  bool ran_out_of_space() const { return ran_out_of_space_; }

 private:
  void append(std::string_view text);

  std::string path_;
  Mask mask_;
  Fd file_;
  bool at_line_start_ = true;
  bool ran_out_of_space_ = false;
};

}  // namespace cogway::launcher
