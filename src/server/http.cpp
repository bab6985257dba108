#include "server/http.hpp"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.hpp"
#include "server/stream.hpp"

namespace cogway::server {
namespace {

namespace http = beast::http;

constexpr uint32_t kMostHeaderBytes = 32 << 10;
constexpr Millis kPatience = 10'000;
// Only a client that has shown the token may stay silent this long.
constexpr Millis kIdlePatience = 60'000;
constexpr uint64_t kSlowestBytesPerMilli = 64;

Millis patience_for(uint64_t bytes) {
  return kPatience + static_cast<Millis>(bytes / kSlowestBytesPerMilli);
}

struct Gone : std::exception {};

void check(const beast::error_code& failure, uint64_t most_body_bytes) {
  if (failure == boost::asio::error::connection_aborted || failure == http::error::end_of_stream ||
      failure == http::error::partial_message)
    throw Gone();
  if (failure == http::error::header_limit)
    throw Refusal(kHeadersTooLarge, "the headers pass the limit of {} KiB", kMostHeaderBytes >> 10);
  if (failure == http::error::body_limit)
    throw Refusal(kTooLarge, "the body passes the limit of {} MiB", most_body_bytes >> 20);
  if (failure) throw Refusal(kBadRequest, "this is not an HTTP request: {}", failure.message());
}

class Conversation {
 public:
  Conversation(Channel& channel, const Handler& handler)
      : channel_(channel), stream_(channel), handler_(handler) {}

  void hold() {
    for (Millis patience = kPatience; goes_on_; patience = kIdlePatience) {
      goes_on_ = false;
      Response response;
      try {
        response = handler_.answer(receive(patience));
      } catch (const Gone&) {
        return;
      } catch (const Refusal& refusal) {
        response = error_response(refusal.status, refusal.what());
      } catch (const NotFound& missing) {
        response = error_response(kNotFound, missing.what());
      } catch (const Json::exception& mismatch) {
        response = error_response(kBadRequest, mismatch.what());
      } catch (const Error& error) {
        response = error_response(kBadRequest, error.what());
      } catch (const std::exception& failure) {
        response = error_response(kInternalError, failure.what());
      }
      handler_.count(response.status);
      send(std::move(response));
    }
    channel_.drain();
  }

 private:
  Request receive(Millis patience) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(kMostHeaderBytes);
    parser.body_limit(kMostUploadBytes);
    beast::error_code failure;
    channel_.allow(patience);
    http::read_header(stream_, buffer_, parser, failure);
    check(failure, kMostUploadBytes);

    auto& message = parser.get();
    Request request{.method = message.method_string()};
    takes_chunks_ = message.version() > 10;
    is_head_ = message.method() == http::verb::head;
    read_target(message.target(), request);
    for (const auto& field : message) request.headers[lowercase(field.name_string())] = field.value();
    handler_.admit(request);
    parser.body_limit(request.most_body_bytes);
    if (parser.content_length().value_or(0) > request.most_body_bytes)
      check(http::error::body_limit, request.most_body_bytes);

    channel_.allow(patience_for(parser.chunked() ? kMostBodyBytes : parser.content_length().value_or(0)));
    constexpr std::string_view kGoOn = "HTTP/1.1 100 Continue\r\n\r\n";
    if (lowercase(request.header("expect")) == "100-continue") channel_.write_all(kGoOn);
    buffer_.reserve(kMostHeaderBytes);  // Beast reads no more at a time than there is room for.
    http::read(stream_, buffer_, parser, failure);
    check(failure, request.most_body_bytes);
    request.body = std::move(message.body());
    goes_on_ = message.keep_alive();
    return request;
  }

  void send(Response response) {
    const bool is_open_ended = response.more && !response.length;
    const bool is_chunked = is_open_ended && takes_chunks_;
    if (is_open_ended && !is_chunked) goes_on_ = false;
    std::string text =
        std::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", response.status,
                    std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
                    goes_on_ ? "keep-alive" : "close");
    text += "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\n";
    response.headers.emplace_back("Content-Security-Policy", response.policy);
    if (response.status == kUnauthorized) text += "WWW-Authenticate: Bearer\r\n";
    if (!response.content_type.empty()) response.headers.emplace_back("Content-Type", response.content_type);
    for (const auto& [name, value] : response.headers) {
      if (value.find_first_of("\r\n") == std::string::npos) text += std::format("{}: {}\r\n", name, value);
    }
    if (is_chunked) text += "Transfer-Encoding: chunked\r\n";
    if (!is_open_ended)
      text += std::format("Content-Length: {}\r\n", response.length.value_or(response.body.size()));
    text += "\r\n";
    const auto framed = [&](const std::string& piece) {
      return is_chunked ? std::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece;
    };
    if (!is_head_ && !response.body.empty()) text += framed(response.body);
    if (!write(text) || is_head_ || !response.more) return;
    try {
      for (std::string piece = response.more(); write(framed(piece)) && !piece.empty();)
        piece = response.more();
    } catch (const std::exception&) {
      goes_on_ = false;  // Ending without the last chunk tells the client that the answer is not whole.
    }
  }

  bool write(std::string_view text) {
    channel_.allow(patience_for(text.size()));
    const bool is_sent = channel_.write_all(text);
    goes_on_ = goes_on_ && is_sent;
    return is_sent;
  }

  Channel& channel_;
  Stream stream_;
  const Handler& handler_;
  beast::flat_buffer buffer_;
  bool goes_on_ = true;
  bool is_head_ = false;
  bool takes_chunks_ = true;
};

}  // namespace

void converse(Channel& channel, const Handler& handler) {
  Conversation(channel, handler).hold();
}

}  // namespace cogway::server
