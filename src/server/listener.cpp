#include "server/listener.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <print>
#include <thread>

#include "base/error.hpp"

namespace cogway::server {
namespace {

// Further clients wait in the kernel's queue.
constexpr int kMostConnections = 256;

void switch_on(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace

Listener::Listener(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host == "localhost" ? "127.0.0.1" : host.c_str(), std::to_string(port).c_str(), &hints,
                  &found) != 0)
    bad_input("--host: '{}' is not an address. Give one such as 127.0.0.1, 0.0.0.0 or ::1", excerpt(host));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  socket_ = Fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  switch_on(socket_, SOL_SOCKET, SO_REUSEADDR);
  if (bind(socket_.get(), address->ai_addr, address->ai_addrlen) != 0)
    system_failure("listen on", std::format("{} port {}", host, port));
  getsockname(socket_.get(), address->ai_addr, &address->ai_addrlen);
  std::array<char, NI_MAXHOST> name{};
  std::array<char, NI_MAXSERV> service{};
  getnameinfo(address->ai_addr, address->ai_addrlen, name.data(), name.size(), service.data(), service.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  port_ = static_cast<int>(parse_integer(service.data()).value_or(port));
  is_loopback_ = std::string_view(name.data()).starts_with("127.") || std::string_view(name.data()) == "::1";
  if (listen(socket_.get(), SOMAXCONN) != 0) system_failure("listen on", host);
}

void Listener::accept_all(const Tls& tls, const std::function<void(Channel&)>& serve) {
  const auto attend = [&](Fd client) {
    try {
      Channel channel(std::move(client), tls);
      serve(channel);
    } catch (const std::exception& failure) {
      std::println(stderr, "a connection failed: {}", failure.what());
    }
    --connections_;
    connections_.notify_one();
  };
  for (;;) {
    connections_.wait(kMostConnections);
    Fd client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!client) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Most likely out of descriptors.
      continue;
    }
    switch_on(client, IPPROTO_TCP, TCP_NODELAY);
    ++connections_;
    try {
      std::thread(attend, std::move(client)).detach();
    } catch (const std::system_error& failure) {
      --connections_;
      std::println(stderr, "a connection got no thread: {}", failure.what());
    }
  }
}

}  // namespace cogway::server
