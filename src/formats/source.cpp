#include "formats/source.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"

namespace cogway::formats {
namespace {

constexpr size_t kMostMembers = 10000;

bool is_archive(std::string_view bytes) {
  constexpr size_t kTarMagicAt = 257;
  const bool is_tar =
      bytes.size() > kTarMagicAt && bytes.substr(kTarMagicAt, 5) == "ustar" && bytes[kTarMagicAt - 1] == 0;
  return is_tar || bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x1F\x8B");
}

class Archive {
 public:
  Archive(const std::string& path, std::string_view bytes) : path_(path) {
    archive_read_support_filter_gzip(archive_.get());
    archive_read_support_format_tar(archive_.get());
    archive_read_support_format_zip(archive_.get());
    if (archive_read_open_memory(archive_.get(), bytes.data(), bytes.size()) < ARCHIVE_WARN) fail();
  }

  // Every member is read, so that the limit also bounds those that are passed over.
  std::optional<Source> next() {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return std::nullopt;
    if (status < ARCHIVE_WARN) fail();
    const char* name = archive_entry_pathname(entry);
    Source member{name == nullptr ? "" : name, {}};
    std::array<char, 65536> buffer;
    while (const auto count = archive_read_data(archive_.get(), buffer.data(), buffer.size())) {
      if (count < 0) fail();
      member.text.append(buffer.data(), static_cast<size_t>(count));
      unpacked_ += static_cast<size_t>(count);
      if (unpacked_ > kMaxFileBytes)
        bad_input("{}: unpacks to more than the limit of {} MiB", path_, kMaxFileBytes >> 20);
    }
    if (++members_ > kMostMembers)
      bad_input("{}: has more than the limit of {} members", path_, kMostMembers);
    return member;
  }

 private:
  [[noreturn]] void fail() const {
    const char* cause = archive_error_string(archive_.get());
    bad_input("{}: not a readable zip or tar archive: {}. Compile or pack the pipeline again", path_,
              cause == nullptr ? "it is damaged" : cause);
  }

  const std::string& path_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  size_t unpacked_ = 0;
  size_t members_ = 0;
};

Source unpack(const std::string& path, std::string_view bytes) {
  Archive archive(path, bytes);
  std::vector<Source> candidates;
  while (auto member = archive.next()) {
    const fs::path name = fs::path(lowercase(member->name)).lexically_normal();
    const bool is_text =
        name.extension() == ".yaml" || name.extension() == ".yml" || name.extension() == ".json";
    // macOS adds a hidden twin of each file to the archives that it makes.
    if (!is_text || name.filename().string().starts_with("._")) continue;
    member->name = std::format("{}:{}", path, excerpt(member->name, 200));
    if (name == "pipeline.yaml") return std::move(*member);
    candidates.push_back(std::move(*member));
  }
  if (candidates.size() > 1)
    std::erase_if(candidates, [](const Source& file) { return file.name.ends_with(".json"); });
  if (candidates.size() != 1) {
    bad_input("{}: holds no pipeline.yaml and {} other YAML files. Name the pipeline's file pipeline.yaml",
              path, candidates.size());
  }
  return std::move(candidates.front());
}

}  // namespace

std::string read_users_file(const std::string& path) {
  if (!exists(path)) {
    const Strings neighbours = list_folder(parent_of(path));
    const std::string hint =
        neighbours.empty() ? "Check the path" : suggest(fs::path(path).filename().string(), neighbours);
    bad_input("{}: no such file. {}", path, hint);
  }
  if (is_folder(path)) bad_input("{}: is a folder. Name a file in it", path);
  return read_file(path);
}

Source load_source(const std::string& path) {
  return open_source(path, read_users_file(path));
}

Source open_source(const std::string& name, std::string bytes) {
  return is_archive(bytes) ? unpack(name, bytes) : Source{name, std::move(bytes)};
}

std::vector<Source> files_in_archive(const std::string& name, std::string_view bytes) {
  Archive archive(name, bytes);
  std::vector<Source> files;
  while (auto member = archive.next()) files.push_back(std::move(*member));
  return files;
}

}  // namespace cogway::formats
