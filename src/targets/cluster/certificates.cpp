#include "targets/cluster/certificates.hpp"

#include "base/process.hpp"

namespace cogway::targets {

std::string trusted_certificates() {
  if (std::string chosen = caller_variable("SSL_CERT_FILE"); !chosen.empty()) return chosen;
  // The libcurl that a wheel carries knows none of them.
  for (const auto* file :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (exists(file)) return file;
  }
  return "";
}

}  // namespace cogway::targets
