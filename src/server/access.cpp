#include "server/access.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/process.hpp"
#include "runner/local_server.hpp"
#include "runner/temporary_tokens.hpp"

namespace cogway::server {
namespace {

constexpr size_t kShortestToken = 12;

// Another site can point its own name at this machine, but it cannot make an address its own.
bool is_address(const std::string& host) {
  in6_addr parsed{};
  const bool is_six = host.starts_with('[') && host.ends_with(']');
  return inet_pton(is_six ? AF_INET6 : AF_INET, (is_six ? host.substr(1, host.size() - 2) : host).c_str(),
                   &parsed) == 1;
}

std::string token_in(Request& request) {
  if (std::string_view rest = request.path; consume(rest, "/t/")) {
    std::string token(rest.substr(0, rest.find('/')));
    request.path = std::string(rest.substr(token.size()));
    return percent_decoded(token);
  }
  const Strings words = split(request.header("authorization"), ' ');
  return words.size() == 2 && lowercase(words[0]) == "bearer" ? words[1] : "";
}

}  // namespace

void Access::check_site(const Request& request) const {
  const std::string authority = lowercase(request.header("host"));
  const std::string host = authority.ends_with(']') ? authority : authority.substr(0, authority.rfind(':'));
  if (host != "localhost" && !is_address(host) && std::ranges::count(host_names, host, lowercase) == 0)
    throw Refusal(kForbidden,
                  "this server is not called '{0}'. If it should be, start it with --allow-host {0}",
                  excerpt(host));
  const std::string origin = lowercase(request.header("origin"));
  if (!origin.empty() && origin != scheme + "://" + authority && origin != "https://" + authority)
    throw Refusal(kForbidden, "pages of another site may not call this server");
}

void Access::admit(Request& request) const {
  check_site(request);
  const std::string credential = token_in(request);
  request.headers["authorization"] = "Bearer " + credential;
  request.caller = split(credential, '~');
  const std::string given = request.caller.empty() ? "" : request.caller.front();
  const auto is_it = [&](const std::string& token) {
    return given.size() == token.size() && CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
  };
  if (!request.caller.empty()) request.caller.erase(request.caller.begin());
  if (std::ranges::none_of(tokens, is_it) &&
      !runner::is_valid_temporary_token(home, tokens.back(), given, request.caller))
    throw Refusal(
        kUnauthorized,
        "the token is missing, wrong or expired. Send it as 'Authorization: Bearer TOKEN', or start the "
        "path with /t/TOKEN");
}

Strings take_tokens(const store::Home& home) {
  const std::string given(trim(caller_variable("COGWAY_TOKEN")));
  unsetenv("COGWAY_TOKEN");
  if (given.empty()) return {runner::owners_token(home)};
  const auto fits_a_path = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains("-_.+=", std::string(1, static_cast<char>(c)));
  };
  if (given.size() < kShortestToken || !std::ranges::all_of(given, fits_a_path))
    bad_input(
        "COGWAY_TOKEN needs at least {} letters, digits or any of -_.+=. `openssl rand -hex 16` makes one",
        kShortestToken);
  return {given, runner::owners_token(home)};
}

}  // namespace cogway::server
