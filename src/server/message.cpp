#include "server/message.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>

#include "base/error.hpp"
#include "base/files.hpp"

namespace cogway::server {
namespace {

constexpr size_t kFileChunkBytes = size_t{1} << 20;
constexpr unsigned kPartialContent = 206;
constexpr unsigned kRangeNotSatisfiable = 416;

std::string value_in(const std::map<std::string, std::string>& map, const std::string& name) {
  const auto found = map.find(name);
  return found == map.end() ? "" : found->second;
}

std::pair<int, const char*> grpc_code_of(Status status) {
  switch (status) {
    case kUnauthorized: return {16, "UNAUTHENTICATED"};
    case kForbidden: return {7, "PERMISSION_DENIED"};
    case kNotFound: return {5, "NOT_FOUND"};
    case kConflict: return {6, "ALREADY_EXISTS"};
    case kInternalError: return {13, "INTERNAL"};
    case kNotImplemented: return {12, "UNIMPLEMENTED"};
    case kBadGateway:
    case kUnavailable: return {14, "UNAVAILABLE"};
    default: return {3, "INVALID_ARGUMENT"};
  }
}

}  // namespace

std::string Request::header(const std::string& name) const {
  return value_in(headers, name);
}

std::string Request::parameter(const std::string& name) const {
  return value_in(query, name);
}

std::vector<std::pair<std::string_view, std::string_view>> parts_of(const Request& request) {
  constexpr size_t kLongestBoundary = 70;
  const std::string type = request.header("content-type");
  const size_t at = type.find("boundary=");
  const std::string boundary =
      at == std::string::npos ? "" : replace_all(type.substr(at + 9, type.find(';', at) - at - 9), "\"", "");
  const std::string_view text = request.body;
  size_t start =
      boundary.empty() || boundary.size() > kLongestBoundary ? std::string::npos : text.find("--" + boundary);
  // gcsfs ends its lines with a bare LF.
  const std::string line_end =
      start != std::string::npos && text.substr(start + 2 + boundary.size()).starts_with('\n') ? "\n"
                                                                                               : "\r\n";
  const std::string mark = line_end + "--" + boundary;
  std::vector<std::pair<std::string_view, std::string_view>> parts;
  for (size_t end = 0; start != std::string::npos && (end = text.find(mark, start + 1)) != std::string::npos;
       start = end) {
    const std::string_view part = text.substr(start, end - start);
    const size_t gap = part.find(line_end + line_end);
    if (gap != std::string::npos)
      parts.emplace_back(part.substr(0, gap), part.substr(gap + 2 * line_end.size()));
  }
  return parts;
}

std::string Request::form_part(std::string_view name) const {
  for (const auto& [fields, content] : parts_of(*this)) {
    if (contains(fields, std::format(" name=\"{}\"", name))) return std::string(content);
  }
  throw Refusal(kBadRequest, "the body must be multipart/form-data, with the file in a part named '{}'",
                name);
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const std::string_view digits = text.substr(at + 1, 2);
    const bool is_escape = text[at] == '%' && digits.size() == 2 &&
                           std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  if (!is_utf8(decoded)) throw Refusal(kBadRequest, "the address is not UTF-8");
  return decoded;
}

void read_target(std::string_view target, Request& request) {
  const size_t mark = std::min(target.find('?'), target.size());
  request.path = target.substr(0, mark);
  request.raw_query = target.substr(mark);
  for (const auto& pair :
       split(replace_all(target.substr(std::min(mark + 1, target.size())), "+", " "), '&')) {
    const size_t equals = pair.find('=');
    request.query[percent_decoded(pair.substr(0, equals))] =
        equals == std::string::npos ? "" : percent_decoded(pair.substr(equals + 1));
  }
}

Response json_response(const Json& json) {
  return {.content_type = "application/json", .body = dump(json)};
}

Response file_response(const std::string& path, std::string_view range) {
  const auto file = std::make_shared<Fd>(open_file(path, O_RDONLY));
  const int64_t size = lseek(file->get(), 0, SEEK_END);
  Response response{.content_type = "application/octet-stream"};
  int64_t first = 0;
  int64_t end = size;
  if (std::string_view bytes = range; consume(bytes, "bytes=") && contains(bytes, "-")) {
    const auto from = parse_integer(bytes.substr(0, bytes.find('-')));
    const int64_t to =
        std::clamp<int64_t>(parse_integer(bytes.substr(bytes.find('-') + 1)).value_or(size), 0, size);
    first = from.value_or(size - to);
    if (from) end = std::min(to + 1, size);
    if (first >= end) return {.status = kRangeNotSatisfiable, .body = "Request range not satisfiable"};
    response.status = kPartialContent;
    response.headers.emplace_back("Content-Range", std::format("bytes {}-{}/{}", first, end - 1, size));
  }
  response.length = end - first;
  response.more = [file, first, end]() mutable {
    std::string piece(std::min(kFileChunkBytes, static_cast<size_t>(end - first)), '\0');
    if (pread(file->get(), piece.data(), piece.size(), first) != std::ssize(piece))
      bad_environment("the file has changed");
    first += std::ssize(piece);
    return piece;
  };
  return response;
}

Response error_response(Status status, std::string_view message) {
  const auto [code, name] = grpc_code_of(status);
  Response response = json_response({{"code", code},
                                     {"message", message},
                                     {"error", {{"code", status}, {"message", message}, {"status", name}}}});
  response.status = status;
  return response;
}

}  // namespace cogway::server
