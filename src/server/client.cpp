#include "server/client.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>

#include "launcher/replica_guard.hpp"
#include "server/stream.hpp"

namespace cogway::server {
namespace {

namespace http = beast::http;

constexpr size_t kReadChunkBytes = 65536;
// Servers close idle connections after two seconds or more, and a request must not cross that.
constexpr Millis kLongestIdle = 1000;

// These describe one connection, or are for Cogway alone.
bool is_passed_on(const std::string& name) {
  constexpr std::array kKept{"connection",
                             "keep-alive",
                             "transfer-encoding",
                             "content-length",
                             "te",
                             "trailer",
                             "upgrade",
                             "expect",
                             "host",
                             "authorization",
                             "proxy-authorization",
                             "cookie",
                             "set-cookie",
                             "cache-control"};
  return std::ranges::find(kKept, name) == kKept.end();
}

std::string serialize_request(const Request& request, int port) {
  std::string text = std::format("{} {}{} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\n", request.method, request.path,
                                 request.raw_query, port);
  for (const auto& [name, value] : request.headers) {
    if (is_passed_on(name)) text += std::format("{}: {}\r\n", name, value);
  }
  if (request.method != "GET" || !request.body.empty())
    text += std::format("Content-Length: {}\r\n", request.body.size());
  return text.append("\r\n").append(request.body);
}

}  // namespace

struct Client::Exchange {
  std::unique_ptr<Channel> channel;
  Millis patience = 0;
  beast::flat_buffer buffer;
  http::response_parser<http::buffer_body> parser;
};

std::unique_ptr<Channel> Client::take_idle() {
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_, [](const auto& entry) { return now() - entry.second > kLongestIdle; });
  while (!idle_.empty()) {
    auto channel = std::move(idle_.back().first);
    idle_.pop_back();
    if (channel->is_silent()) return channel;
  }
  return nullptr;
}

Fd Client::connect_through_guard() const {
  // A replica that has just exited never answers a signed SYN, so the guard is asked again.
  constexpr int kMaxAttempts = 60;
  constexpr int kAttemptTimeoutMillis = 1000;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    Fd socket = launcher::request_replica_connection(guard_directory_);
    if (!socket) break;
    pollfd state{socket.get(), POLLOUT, 0};
    if (poll(&state, 1, kAttemptTimeoutMillis) > 0) return socket;
  }
  throw Unreachable(port_);
}

std::unique_ptr<Channel> Client::connect() const {
  const bool is_guarded = exists(guard_directory_);
  Fd socket = is_guarded ? connect_through_guard()
                         : Fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (is_guarded) return std::make_unique<Channel>(std::move(socket), nullptr);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<uint16_t>(port_)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno != EINPROGRESS)
    throw Unreachable(port_);
  return std::make_unique<Channel>(std::move(socket), nullptr);
}

Response Client::send(const Request& request, Millis patience) {
  const auto exchange = std::make_shared<Exchange>();
  auto& [channel, kept_patience, buffer, parser] = *exchange;
  kept_patience = patience;
  channel = take_idle();
  if (!channel) channel = connect();
  channel->allow(patience);
  // A server may refuse a large request, and hang up, before it has read it all.
  const bool is_sent = channel->write_all(serialize_request(request, port_));

  Stream stream(*channel);
  beast::error_code failure;
  buffer.reserve(kReadChunkBytes);
  parser.body_limit(UINT64_MAX);
  parser.header_limit(kReadChunkBytes);
  parser.skip(request.method == "HEAD");
  http::read_header(stream, buffer, parser, failure);
  if ((!is_sent || channel->was_reset()) && !parser.got_some()) throw Unreachable(port_);
  if (failure)
    throw Refusal(kBadGateway, "the server on port {} gave no answer: {}", port_, failure.message());
  Response response{.status = parser.get().result_int()};
  for (const auto& field : parser.get()) {
    if (is_passed_on(lowercase(field.name_string())))
      response.headers.emplace_back(field.name_string(), field.value());
  }
  const auto length = parser.content_length();
  if (parser.is_done() || (length && *length <= buffer.size())) {
    while (exchange->channel) response.body += read_piece(*exchange);
    return response;
  }
  if (length) response.length = *length;
  response.more = [self = shared_from_this(), exchange] { return self->read_piece(*exchange); };
  return response;
}

std::string Client::read_piece(Exchange& exchange) {
  auto& [channel, patience, buffer, parser] = exchange;
  std::array<char, kReadChunkBytes> piece;
  auto& body = parser.get().body();
  body.data = piece.data();
  body.size = piece.size();
  while (!parser.is_done() && body.size == piece.size()) {
    Stream stream(*channel);
    beast::error_code failure;
    channel->allow(patience);
    http::read_some(stream, buffer, parser, failure);
    if (failure && failure != http::error::need_buffer)
      throw Refusal(kBadGateway, "the answer from port {} broke off: {}", port_, failure.message());
  }
  if (parser.is_done() && channel) {
    const std::lock_guard lock(mutex_);
    if (parser.keep_alive() && buffer.size() == 0) idle_.emplace_back(std::move(channel), now());
    channel.reset();
  }
  return {piece.data(), piece.size() - body.size};
}

Response Client::fetch(const Request& request, Millis patience) {
  Response response = send(request, patience);
  while (response.more) {
    const std::string piece = response.more();
    if (piece.empty()) response.more = nullptr;
    response.body += piece;
    if (response.body.size() > kMostUploadBytes)
      throw Refusal(kBadGateway, "the answer passes the limit of {} MiB", kMostUploadBytes >> 20);
  }
  return response;
}

}  // namespace cogway::server
