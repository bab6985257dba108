#include "base/hash.hpp"

#include <sys/random.h>
#include <xxhash.h>

#include "base/error.hpp"
#include "base/format.hpp"

namespace cogway {
namespace {

std::string to_hex(XXH128_hash_t hash) {
  return std::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::bytes(std::string_view data) {
  XXH3_128bits_update(state_.get(), data.data(), data.size());
  return *this;
}

Hasher& Hasher::field(std::string_view data) {
  const uint64_t size = data.size();
  XXH3_128bits_update(state_.get(), &size, sizeof size);
  return bytes(data);
}

std::string Hasher::hex() const {
  return to_hex(XXH3_128bits_digest(state_.get()));
}

std::string hash_of(std::string_view data) {
  return to_hex(XXH3_128bits(data.data(), data.size()));
}

uint64_t short_hash_of(std::string_view data) {
  return XXH3_64bits(data.data(), data.size());
}

std::string random_hex(size_t digits) {
  XXH128_hash_t bits{};
  if (getrandom(&bits, sizeof bits, 0) != sizeof bits) system_failure("get", "random bytes");
  return to_hex(bits).substr(0, digits);
}

std::string as_uuid(std::string_view hex) {
  return std::format("{}-{}-{}-{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 4),
                     hex.substr(16, 4), hex.substr(20));
}

}  // namespace cogway
