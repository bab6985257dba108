#include "server/vertex/objects.hpp"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/crc.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/units.hpp"

namespace cogway::server::vertex {
namespace {

constexpr size_t kPieceBytes = size_t{256} << 10;
constexpr int64_t kLargestPage = 1000;

std::string base64(const unsigned char* bytes, size_t size) {
  std::array<unsigned char, 64> text{};
  return {text.begin(), text.begin() + EVP_EncodeBlock(text.data(), bytes, static_cast<int>(size))};
}

Json checksums_of(const std::string& path) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> md5(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(md5.get(), EVP_md5());
  const Fd file = open_file(path, O_RDONLY);
  std::string piece(kPieceBytes, '\0');
  for (ssize_t count = 0; (count = ::read(file.get(), piece.data(), piece.size())) > 0;) {
    crc.process_bytes(piece.data(), static_cast<size_t>(count));
    EVP_DigestUpdate(md5.get(), piece.data(), static_cast<size_t>(count));
  }
  std::array<unsigned char, 16> digest{};
  EVP_DigestFinal(md5.get(), digest.data(), nullptr);
  const uint32_t big_endian = htobe32(crc.checksum());
  return {{"md5Hash", base64(digest.data(), digest.size())},
          {"crc32c", base64(reinterpret_cast<const unsigned char*>(&big_endian), sizeof big_endian)}};
}

// A bucket has no folders, so one that deleting has emptied must not show.
bool holds_files(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder), [&](const std::string& name) {
    return !fs::is_directory(fs::symlink_status(folder + "/" + name)) || holds_files(folder + "/" + name);
  });
}

}  // namespace

void Bucket::require_folder() const {
  if (!storage::is_mapped("gs://" + name_, folders_))
    throw NotFound("no folder stands for the bucket gs://{0}. Pass --bucket gs://{0}=FOLDER", excerpt(name_));
}

std::string Bucket::path_of(const std::string& object) const {
  require_folder();
  const std::string uri = std::format("gs://{}/{}", name_, object);
  // As paths, these would be other names of another object.
  const std::string parts = "/" + object + (object.empty() || object.ends_with('/') ? "" : "/");
  if (contains(parts, "/../") || contains(parts, "/./") || contains(parts, "//") ||
      contains(parts, {"\0", 1}))
    throw Refusal(kForbidden, "{} cannot be a file: a part of its name is empty, '.' or '..'",
                  excerpt(uri, 200));
  const auto path = storage::local_path(uri, folders_);
  std::error_code failure;
  const std::string real = path ? fs::weakly_canonical(*path, failure).string() : "";
  if (failure) bad_input("{} cannot be a file: {}", excerpt(uri, 200), failure.message());
  const auto holds_it = [&](const auto& entry) {
    return is_inside(uri, entry.first) && is_inside(real, fs::weakly_canonical(entry.second).string());
  };
  if (!path || std::ranges::none_of(folders_, holds_it))
    throw Refusal(kForbidden, "{} lies outside the folder that stands for its bucket", excerpt(uri, 200));
  return *path;
}

Json Bucket::describe(const std::string& object) const {
  struct stat status{};
  if (stat(path_of(object).c_str(), &status) != 0 || !S_ISREG(status.st_mode) || object.ends_with('/'))
    throw NotFound("No such object: {}/{}", name_, excerpt(object, 200));
  const std::string time = replace_all(utc_timestamp(status.st_mtim.tv_sec * 1000), "Z", ".000Z");
  const std::string generation =
      std::to_string(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000);
  return {{"kind", "storage#object"},
          {"bucket", name_},
          {"name", object},
          {"size", std::to_string(status.st_size)},
          {"contentType", "application/octet-stream"},
          {"storageClass", "STANDARD"},
          {"generation", generation},
          {"metageneration", "1"},
          {"timeCreated", time},
          {"updated", time}};
}

Response Bucket::read(const std::string& object, const std::string& range) const {
  describe(object);
  return file_response(path_of(object), range);
}

void Bucket::remove(const std::string& object) const {
  describe(object);
  const std::string path = path_of(object);
  if (unlink(path.c_str()) != 0) system_failure("remove", path);
}

void Bucket::require_generation(const std::string& object, const std::string& generation) const {
  if (generation.empty()) return;
  const std::string actual =
      fs::is_regular_file(path_of(object)) ? text_of(describe(object)["generation"]) : "0";
  if (actual != generation)
    throw Refusal(kPreconditionFailed, "{} has the generation {}, not {}", excerpt(object, 200), actual,
                  excerpt(generation));
}

Json Bucket::list(const Request& request) const {
  const std::string first = request.parameter("startOffset");
  const std::string end = request.parameter("endOffset");
  const std::string prefix = request.parameter("prefix");
  const std::string delimiter = request.parameter("delimiter");
  if (!delimiter.empty() && delimiter != "/")
    throw Refusal(kNotImplemented, "Cogway only lists with the delimiter /");
  const std::string after = request.parameter("pageToken");
  const int64_t most = std::clamp<int64_t>(
      parse_integer(request.parameter("maxResults")).value_or(kLargestPage), 1, kLargestPage);
  Json answer{{"kind", "storage#objects"}};
  int64_t count = 0;
  // In the order of whole names, so that a page can go on after the last one.
  const std::function<void(const std::string&)> visit = [&](const std::string& folder) {
    const std::string path = path_of(folder);
    Strings names = list_folder(path);
    for (auto& name : names)
      name = folder + name + (fs::is_directory(fs::symlink_status(path + "/" + name)) ? "/" : "");
    std::ranges::sort(names);
    for (const auto& name : names) {
      const bool is_entered = name.ends_with('/') && delimiter.empty();
      if (count > most || (!end.empty() && name >= end)) return;
      if (name < first && !(name.ends_with('/') && first.starts_with(name))) continue;
      if (!name.starts_with(prefix) || (name <= after && !(is_entered && after.starts_with(name)))) continue;
      if (is_entered) {
        visit(name);
        continue;
      }
      try {
        if (name.ends_with('/') && !holds_files(path_of(name))) continue;
        Json item = name.ends_with('/') ? Json(name) : describe(name);
        if (++count > most) return;
        answer[name.ends_with('/') ? "prefixes" : "items"].push_back(std::move(item));
        answer["nextPageToken"] = name;
      } catch (const std::runtime_error&) {
        continue;  // A link that leads outside, or no plain file.
      }
    }
  };
  visit(prefix.substr(0, prefix.rfind('/') + 1));
  if (count <= most) answer.erase("nextPageToken");
  return answer;
}

Json Bucket::publish(const std::string& file, const std::string& object) const {
  const std::string path = path_of(object);
  const Json checksums = checksums_of(file);
  if (object.ends_with('/')) {
    make_folders(path);
    return {{"bucket", name_},
            {"name", object},
            {"size", "0"},
            {"md5Hash", checksums["md5Hash"]},
            {"crc32c", checksums["crc32c"]}};
  }
  make_folders(parent_of(path));
  rmdir(path.c_str());
  if (rename(file.c_str(), path.c_str()) != 0) {
    const std::string beside = parent_of(path) + "/.upload-" + random_hex(12);
    copy_tree(file, beside);
    if (rename(beside.c_str(), path.c_str()) != 0) {
      unlink(beside.c_str());
      bad_input("the object {} cannot be written, since a folder has its name", excerpt(object, 200));
    }
  }
  Json described = describe(object);
  described.update(checksums);
  return described;
}

}  // namespace cogway::server::vertex
