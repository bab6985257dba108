#include "server/channel.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/error.hpp"

namespace cogway::server {

Tls load_tls(const std::string& certificate, const std::string& key) {
  Tls tls(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(tls.get(), TLS1_2_VERSION);
  if (SSL_CTX_use_certificate_chain_file(tls.get(), certificate.c_str()) != 1)
    bad_input("{}: is not a readable certificate. Give a PEM file", certificate);
  if (SSL_CTX_use_PrivateKey_file(tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1)
    bad_input("{}: is not the private key of {}. Give that, as a PEM file", key, certificate);
  return tls;
}

Channel::Channel(Fd socket, const Tls& tls)
    : socket_(std::move(socket)), session_(tls ? SSL_new(tls.get()) : nullptr, SSL_free) {
  if (!tls) return;
  if (!session_ || SSL_set_fd(session_.get(), socket_.get()) != 1)
    bad_environment("cannot start a TLS session");
  SSL_set_accept_state(session_.get());
}

template <typename Transfer>
size_t Channel::persist(short event, Transfer transfer) {
  while (now() < deadline_) {
    if (session_) ERR_clear_error();
    const auto count = transfer();
    if (count > 0) return static_cast<size_t>(count);
    pollfd ready{socket_.get(), event, 0};
    if (session_) {
      const int cause = SSL_get_error(session_.get(), static_cast<int>(count));
      if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE) break;
      ready.events = cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      has_ended_ = count == 0;
      was_reset_ = count < 0 && errno == ECONNRESET;
      break;
    }
    poll(&ready, 1, static_cast<int>(std::max<Millis>(deadline_ - now(), 0)));
  }
  return 0;
}

size_t Channel::read(void* data, size_t size) {
  return persist(POLLIN, [&] {
    return session_ ? SSL_read(session_.get(), data, static_cast<int>(size))
                    : recv(socket_.get(), data, size, 0);
  });
}

bool Channel::write_all(std::string_view text) {
  for (size_t sent = 1; sent > 0 && !text.empty(); text.remove_prefix(sent)) {
    sent = persist(POLLOUT, [&] {
      return session_ ? SSL_write(session_.get(), text.data(), static_cast<int>(text.size()))
                      : send(socket_.get(), text.data(), text.size(), 0);
    });
  }
  return text.empty();
}

bool Channel::is_silent() const {
  pollfd ready{socket_.get(), POLLIN, 0};
  return poll(&ready, 1, 0) == 0;
}

void Channel::drain() {
  constexpr Millis kPatience = 1000;
  if (session_) SSL_shutdown(session_.get());
  session_.reset();
  shutdown(socket_.get(), SHUT_WR);
  allow(kPatience);
  for (std::array<char, 65536> buffer; read(buffer.data(), buffer.size()) > 0;) {
  }
}

}  // namespace cogway::server
