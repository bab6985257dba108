#pragma once

#include <string>
#include <string_view>
#include <vector>

// Finding credentials within a text, and fingerprinting them.
namespace cogway {

struct EmbeddedCredential {
  std::string name;  // A variable name for its kind, such as URL_PASSWORD.
  std::string value;
};

// Passwords in URLs and well-known tokens, without example values such as user:password.
std::vector<EmbeddedCredential> find_embedded_credentials(std::string_view text);

// Replaces the passwords in URLs and the well-known tokens with ***.
std::string redact_credentials(std::string_view text);

// BLAKE2b of `data` under `key`, as 32 hexadecimal digits. `key` must have 16 to 64 bytes.
std::string compute_keyed_hash(std::string_view key, std::string_view data);

// Returns the random key in the file at `path`, which the first caller creates for its owner alone.
std::string read_or_create_key(const std::string& path);

}  // namespace cogway
