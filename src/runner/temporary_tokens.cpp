#include "runner/temporary_tokens.hpp"

#include <fcntl.h>
#include <sodium.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/secret_values.hpp"
#include "runner/local_server.hpp"

namespace cogway::runner {
namespace {

std::string get_lease_path(const store::Home& home) {
  return home.root() + "/server.leases";
}

// A lease is a lock on one byte, at a random offset, of an empty file. It leaves nothing to clean up.
struct flock make_lease_lock(short type, int64_t offset) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

std::string sign_run(const std::string& owner_token, const std::string& run_id) {
  return compute_keyed_hash(owner_token, "run " + run_id);
}

std::string sign_command(const std::string& owner_token, int64_t lease_offset, const std::string& origin_id) {
  return std::format("{}-{}", lease_offset,
                     compute_keyed_hash(owner_token, std::format("command {} {}", lease_offset, origin_id)));
}

bool equals_in_constant_time(std::string_view left, std::string_view right) {
  return left.size() == right.size() && sodium_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace

std::string make_run_token(const store::Home& home, const std::string& run_id) {
  return sign_run(owners_token(home), run_id);
}

CommandToken make_command_token(const store::Home& home, const std::string& origin_id) {
  const auto offset = static_cast<int64_t>(short_hash_of(random_hex(32)) >> 2U);
  CommandToken token{sign_command(owners_token(home), offset, origin_id),
                     open_file(get_lease_path(home), O_RDWR | O_CREAT)};
  auto lock = make_lease_lock(F_RDLCK, offset);
  if (fcntl(token.lease.get(), F_OFD_SETLK, &lock) != 0) system_failure("lock", get_lease_path(home));
  return token;
}

bool is_valid_temporary_token(const store::Home& home, const std::string& owner_token, std::string_view token,
                              const Strings& caller) {
  if (caller.size() == 2) {
    return equals_in_constant_time(token, sign_run(owner_token, caller[0])) &&
           (home.is_driven(caller[0]) || is_locked(home.record(caller[0], file_name_for(caller[1]))));
  }
  const auto offset = parse_integer(token.substr(0, token.find('-')));
  if (caller.size() != 1 || !offset ||
      !equals_in_constant_time(token, sign_command(owner_token, *offset, caller[0])))
    return false;
  const Fd leases = try_open(get_lease_path(home), O_RDONLY);
  auto lock = make_lease_lock(F_WRLCK, *offset);
  return leases && fcntl(leases.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace cogway::runner
