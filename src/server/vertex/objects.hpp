#pragma once

#include "server/message.hpp"
#include "storage/buckets.hpp"

namespace cogway::server::vertex {

// A Google bucket that folders stand for, with its objects as Cloud Storage describes them.
class Bucket {
 public:
  Bucket(std::string name, storage::BucketFolders folders)
      : name_(std::move(name)), folders_(std::move(folders)) {}

  // Throws NotFound unless a folder stands for some part of it.
  void require_folder() const;
  // Throws if no folder stands for the object, if no file can have its name, or if a link leads out.
  std::string path_of(const std::string& object) const;
  // These throw NotFound.
  Json describe(const std::string& object) const;
  Response read(const std::string& object, const std::string& range) const;
  void remove(const std::string& object) const;

  // Throws unless the object has this generation, or 0 stands for none, or it is empty.
  void require_generation(const std::string& object, const std::string& generation) const;

  Json list(const Request& request) const;
  // Moves a whole file into place, and describes it with the checksums that uploaders compare.
  Json publish(const std::string& file, const std::string& object) const;

 private:
  std::string name_;
  storage::BucketFolders folders_;
};

}  // namespace cogway::server::vertex
