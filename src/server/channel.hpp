#pragma once

#include <memory>

#include "base/files.hpp"
#include "base/units.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace cogway::server {

using Tls = std::shared_ptr<ssl_ctx_st>;

// From PEM files.
Tls load_tls(const std::string& certificate, const std::string& key);

// One connection, plain or over TLS. Nothing on it waits past its deadline.
class Channel {
 public:
  // The socket must not block. `tls` may be null.
  Channel(Fd socket, const Tls& tls);

  void allow(Millis duration) { deadline_ = now() + duration; }
  // Returns 0 if the connection has ended, failed or run out of time.
  size_t read(void* data, size_t size);
  bool write_all(std::string_view text);
  // Whether it is open and has nothing to read.
  bool is_silent() const;
  // Whether the other side has closed it in an orderly way.
  bool has_ended() const { return has_ended_; }
  // Whether it has closed it with what we sent still unread.
  bool was_reset() const { return was_reset_; }
  // Lets a client that is still sending read its answer, which closing at once would discard.
  void drain();

 private:
  template <typename Transfer>
  size_t persist(short event, Transfer transfer);

  Fd socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  Millis deadline_ = 0;
  bool has_ended_ = false;
  bool was_reset_ = false;
};

}  // namespace cogway::server
