#include "base/secret_values.hpp"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "base/credential_scanner.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"

namespace cogway {
namespace {

bool is_example_password(std::string_view password) {
  constexpr std::array kExamples{"pass",   "passwd", "password", "mypassword", "pw",      "pwd",
                                 "secret", "token",  "key",      "api_key",    "changeme"};
  const std::string lower = lowercase(password);
  return std::ranges::contains(kExamples, lower) || lower.starts_with("your") || lower.starts_with("xxx") ||
         lower.starts_with("...") || lower.starts_with('[');
}

}  // namespace

std::vector<EmbeddedCredential> find_embedded_credentials(std::string_view text) {
  std::vector<EmbeddedCredential> found;
  size_t previous_end = 0;
  for (const auto& match : credentials::Scanner(text, true).scan(0).matches) {
    if (match.begin < previous_end || is_example_password(text.substr(match.begin, match.end - match.begin)))
      continue;
    found.push_back({match.is_token ? "EMBEDDED_TOKEN" : "URL_PASSWORD",
                     std::string(credentials::get_secret_value(text, match))});
    previous_end = match.end;
  }
  return found;
}

std::string redact_credentials(std::string_view text) {
  std::string redacted;
  size_t offset = 0;
  for (const auto& match : credentials::Scanner(text, true).scan(0).matches) {
    if (match.begin >= offset) redacted.append(text.substr(offset, match.begin - offset)).append("***");
    offset = std::max(offset, match.end);
  }
  return redacted.append(text.substr(offset));
}

std::string compute_keyed_hash(std::string_view key, std::string_view data) {
  std::array<unsigned char, crypto_generichash_BYTES_MIN> hash{};
  const auto as_bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  const std::string_view used_key = key.substr(0, crypto_generichash_KEYBYTES_MAX);
  if (crypto_generichash(hash.data(), hash.size(), as_bytes(data), data.size(), as_bytes(used_key),
                         used_key.size()) != 0)
    bad_environment("cannot compute a keyed hash");
  std::array<char, 2 * hash.size() + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), hash.data(), hash.size());
}

std::string read_or_create_key(const std::string& path) {
  const Fd file = open_file(path, O_RDWR | O_CREAT);
  wait_for_lock(file);
  std::string key(trim(read_all(file.get(), path)));
  if (!key.empty()) return key;
  key = random_hex(32);
  if (!write_all(file.get(), key) || fsync(file.get()) != 0) system_failure("write", path);
  return key;
}

}  // namespace cogway
