#include "launcher/exit.hpp"

#include <algorithm>
#include <array>

#include "base/hash.hpp"

namespace cogway::launcher {
namespace {

constexpr std::array<std::string_view, 6> kEndings{"succeeded",   "failed",        "canceled",
                                                   "interrupted", "never started", "unplaced"};
constexpr int kRecordVersion = 1;

}  // namespace

std::string_view name_of(Ending ending) {
  return kEndings.at(static_cast<size_t>(ending));
}

std::string encode(const Exit& exit) {
  Json json;
  json["version"] = kRecordVersion;
  json["ending"] = name_of(exit.ending);
  json["detail"] = exit.detail;
  json["outputs"] = exit.outputs;
  json["ended"] = exit.ended;
  if (exit.has_no_checkpoint) json["has_no_checkpoint"] = true;
  if (exit.is_suspect) json["is_suspect"] = true;
  if (!exit.accesses.is_null()) json["accesses"] = exit.accesses;
  const std::string text = dump(json);
  return hash_of(text) + " " + text + "\n";
}

std::optional<Exit> decode_exit(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || !line.ends_with('\n')) return std::nullopt;
  const std::string_view text = line.substr(space + 1, line.size() - space - 2);
  if (hash_of(text) != line.substr(0, space)) return std::nullopt;
  Json json = Json::parse(text);
  const auto* ending = std::ranges::find(kEndings, json["ending"].get<std::string>());
  if (json["version"] != kRecordVersion || ending == kEndings.end()) return std::nullopt;
  return Exit{static_cast<Ending>(ending - kEndings.begin()),
              json["detail"],
              std::move(json["outputs"]),
              json["ended"],
              json.contains("has_no_checkpoint"),
              json.contains("is_suspect"),
              std::move(json["accesses"])};
}

}  // namespace cogway::launcher
