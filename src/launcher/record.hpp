#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "launcher/exit.hpp"
#include "launcher/request.hpp"

// An attempt's record is a file of two lines. The first, JSON, says who started it and what it may leave
// behind; the second is its Exit. Only the holder of the file's lock writes, and a launcher only starts
// on an empty record. So an attempt runs at most once, and a free lock without an exit means it is lost.
namespace cogway::launcher {

class Record {
 public:
  // Locks the record and writes its first line. Nothing if the attempt has already been settled.
  static std::optional<Record> claim(const std::string& path, const Traces& traces);

  // May be tried again after a failure.
  [[nodiscard]] bool finish(const Exit& exit, bool flush);

 private:
  Record(Fd file, off_t exit_offset) : file_(std::move(file)), exit_offset_(exit_offset) {}

  Fd file_;
  off_t exit_offset_;
};

// How an attempt ended; nothing while its launcher lives. One that has not started never will, and
// what a lost one left running is ended.
std::optional<Exit> settle(const std::string& path);

// The launcher that has claimed the record; 0 if none has yet, or its pid is another host's.
pid_t launcher_of(const std::string& path);

// The host name of the record's launcher, if that still runs and its pid is not valid here.
std::optional<std::string> find_remote_launcher(const std::string& path);

}  // namespace cogway::launcher
