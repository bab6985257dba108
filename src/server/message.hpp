#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/format.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace cogway::server {

// The largest pipeline, and its wrapping.
constexpr uint64_t kMostBodyBytes = uint64_t{33} << 20;
constexpr uint64_t kMostUploadBytes = uint64_t{256} << 20;

struct Request {
  std::string method;
  std::string path;                            // Still percent-encoded.
  std::string raw_query;                       // With its question mark.
  std::map<std::string, std::string> query;    // Decoded.
  std::map<std::string, std::string> headers;  // By name in lower case.
  std::string body;
  Strings caller;  // What follows the token: nothing, an origin's id, or a run's and an attempt's.
  uint64_t most_body_bytes = kMostBodyBytes;

  // Empty if it is absent.
  std::string header(const std::string& name) const;
  std::string parameter(const std::string& name) const;
  // The content of one part of a multipart/form-data body.
  std::string form_part(std::string_view name) const;
};

struct Response {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // If set, it gives the rest of the body piece by piece, and then an empty one. It may throw.
  std::function<std::string()> more;
  std::optional<uint64_t> length;  // Of such a body, if it is known.
  // Its Content-Security-Policy. What a model or an artifact holds must never act as a page of this server's.
  std::string policy = "sandbox";
};

enum Status : unsigned {
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kConflict = 409,
  kPreconditionFailed = 412,
  kTooLarge = 413,
  kHeadersTooLarge = 431,
  kInternalError = 500,
  kNotImplemented = 501,
  kBadGateway = 502,
  kUnavailable = 503,
};

struct Refusal : std::runtime_error {
  template <typename... Args>
  Refusal(Status code, std::format_string<Args...> format, Args&&... args)
      : std::runtime_error(std::format(format, std::forward<Args>(args)...)), status(code) {}

  Status status;
};

// Splits a request line's target into path and query.
void read_target(std::string_view target, Request& request);
std::string percent_decoded(std::string_view text);

// The parts of a multipart body, each as its headers and its content.
std::vector<std::pair<std::string_view, std::string_view>> parts_of(const Request& request);

Response json_response(const Json& json);
// A file's bytes, or those that a Range header asks for.
Response file_response(const std::string& path, std::string_view range);
// In the forms that KFP's clients and Google's expect, at once.
Response error_response(Status status, std::string_view message);

}  // namespace cogway::server
