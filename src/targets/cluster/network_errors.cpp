#include "targets/cluster/network_errors.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace cogway::targets {

bool is_transient_failure(std::string_view errors) {
  constexpr std::array kSignatures{
      // Go's network stack.
      "dial tcp", "connection refused", "connection reset", "broken pipe", "network is unreachable",
      "no route to host", "no such host", "i/o timeout", "handshake timeout", "timeout awaiting",
      "deadline exceeded", "unexpected eof", ": eof", "closed network connection", "server closed", "goaway",
      "connection lost",
      // Object stores.
      "status code: 5", "statuscode: 5", "error 500", "error 502", "error 503", "error 504", "error 429",
      "internal server error", "internalerror", "bad gateway", "service unavailable", "serviceunavailable",
      "gateway timeout", "too many requests", "slowdown", "requesttimeout",
      // Slurm.
      "timed out", "unable to contact", "zero bytes", "communication", "connection failure", "standby mode"};
  const std::string text = lowercase(errors);
  return std::ranges::any_of(kSignatures, [&](const char* signature) { return contains(text, signature); });
}

}  // namespace cogway::targets
