#include "runner/digests.hpp"

#include "store/cache_index.hpp"

namespace cogway::runner {
namespace {

// File times tick coarsely, so a file this young could change again and keep its attributes.
constexpr Millis kSettlingTime = 2000;

}  // namespace

std::string Digests::of(const std::string& path, storage::Filter filter) {
  filter.left_out.push_back(state_folder_);
  const Millis started = get_wall_time();
  const storage::Signature signature = storage::signature_of(path, filter);
  if (signature.text == storage::kAbsent) return signature.text;
  if (auto known = store::recall_digest(database_, path, signature.text)) return std::move(*known);
  database_.commit();
  std::string digest = storage::digest_of(path, filter);
  if (started - signature.last_change > kSettlingTime) {
    store::remember_digest(database_, path, signature.text, digest);
    database_.commit();
  }
  return digest;
}

std::string Digests::signature_of(const std::string& path) const {
  return storage::signature_of(path, {.left_out = {state_folder_}}).text;
}

}  // namespace cogway::runner
