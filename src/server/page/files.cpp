// What a browser fetches by its address alone: the page itself, and files that a pass opens.
#include "base/embedded.hpp"
#include "report/report.hpp"
#include "server/page/page.hpp"

namespace cogway::server::page {
namespace {

constexpr std::string_view kFiles = "/page/files/";
constexpr std::string_view kScript = "/page/main.js";
constexpr std::string_view kStyle = "/page/main.css";

constexpr const char* kPagePolicy =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; object-src 'none'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
// An artifact's scripts may draw, but they belong to no site and can reach none.
constexpr const char* kArtifactPolicy =
    "sandbox allow-scripts; default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; connect-src "
    "'none'; "
    "form-action 'none'";
// In a tab of its own, nothing would keep a script from taking the tab, and the artifact's data, elsewhere.
constexpr const char* kUnframedPolicy = "sandbox; default-src 'self' data: 'unsafe-inline'";

// An artifact's name seldom has an ending, so the page says what it is to be shown as.
std::string type_of(const std::string& name, const std::string& wanted) {
  static const std::map<std::string, std::string> kTypes{{"html", "text/html; charset=utf-8"},
                                                         {"css", "text/css"},
                                                         {"js", "text/javascript"},
                                                         {"svg", "image/svg+xml"},
                                                         {"png", "image/png"},
                                                         {"jpg", "image/jpeg"},
                                                         {"jpeg", "image/jpeg"},
                                                         {"gif", "image/gif"},
                                                         {"webp", "image/webp"},
                                                         {"wav", "audio/wav"},
                                                         {"mp3", "audio/mpeg"},
                                                         {"ogg", "audio/ogg"},
                                                         {"flac", "audio/flac"}};
  const auto found = kTypes.find(wanted.empty() ? lowercase(name.substr(name.rfind('.') + 1)) : wanted);
  return found == kTypes.end() ? "application/octet-stream" : found->second;
}

Response answer_pass(std::string_view rest, const Request& request, Memory& memory) {
  const std::string pass(rest.substr(0, rest.find('/')));
  const std::string path =
      path_inside(memory.passes.root_of(pass), percent_decoded(rest.substr(pass.size())));
  if (!fs::is_regular_file(path)) throw NotFound("that is not a file");
  Response response = file_response(path, request.header("range"));
  response.content_type = type_of(path, request.parameter("as"));
  response.policy = request.header("sec-fetch-dest") == "document" ? kUnframedPolicy : kArtifactPolicy;
  response.headers.emplace_back("Accept-Ranges", "bytes");
  if (const std::string name = request.parameter("download"); !name.empty())
    response.headers.emplace_back("Content-Disposition",
                                  std::format("attachment; filename=\"{}\"", file_name_for(name)));
  return response;
}

}  // namespace

bool needs_no_token(const Request& request) {
  const std::string& path = request.path;
  return request.method == "GET" &&
         (path == "/" || path == kScript || path == kStyle || path.starts_with(kFiles));
}

std::optional<Response> answer_file(const Request& request, Memory& memory) {
  std::string_view path = request.path;
  if (request.method != "GET") return std::nullopt;
  if (consume(path, kFiles)) return answer_pass(path, request, memory);
  if (path == kScript)
    return Response{.content_type = type_of("", "js"), .body = std::string(embedded::page_script())};
  if (path == kStyle)
    return Response{.content_type = type_of("", "css"), .body = std::string(embedded::page_style())};
  if (!path.empty() && path != "/") return std::nullopt;
  return Response{
      .content_type = type_of("", "html"),
      .body = report::html_document(
          std::format(
              R"(<title>Cogway</title><link rel="icon" href="data:,"><link rel="stylesheet" href="{}">)",
              kStyle),
          std::format(R"(<noscript>This page needs JavaScript.</noscript><script src="{}"></script>)",
                      kScript)),
      .policy = kPagePolicy};
}

std::string path_inside(const std::string& root, const std::string& relative) {
  std::error_code failure;
  const std::string top = fs::canonical(root, failure);
  const bool is_top = relative.find_first_not_of('/') == std::string::npos;
  std::string path = is_top || failure ? top : fs::canonical(top + "/" + relative, failure).native();
  if (failure || !is_inside(path, top)) throw NotFound("the artifact holds no '{}'", excerpt(relative, 200));
  return path;
}

}  // namespace cogway::server::page
