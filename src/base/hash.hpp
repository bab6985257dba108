#pragma once

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace cogway {

// XXH3-128, as 32 hexadecimal digits.
class Hasher {
 public:
  Hasher();
  Hasher& bytes(std::string_view data);
  // Adds the length too, so that neighbouring fields never run together.
  Hasher& field(std::string_view data);
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string hash_of(std::string_view data);
uint64_t short_hash_of(std::string_view data);

// `digits` random hexadecimal digits.
std::string random_hex(size_t digits);

// 32 hexadecimal digits in the shape of a UUID.
std::string as_uuid(std::string_view hex);

}  // namespace cogway
