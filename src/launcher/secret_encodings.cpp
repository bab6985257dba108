#include "launcher/secret_encodings.hpp"

#include <sodium.h>

#include <charconv>

#include "base/credential_scanner.hpp"
#include "base/format.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace cogway::launcher {
namespace {

// A shorter line of a secret, such as a lone brace, or a shorter base64 string, also occurs in other text.
constexpr size_t kMinDerivedLength = 8;

std::string percent_encode(std::string_view text, std::string_view unescaped, bool is_uppercase) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (credentials::is_token_character(c) || c == '.' || unescaped.contains(c)) {
      encoded += c;
    } else {
      encoded += is_uppercase ? std::format("%{:02X}", byte) : std::format("%{:02x}", byte);
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

// Python's repr without its quotes, of bytes or of a str.
std::string escape_as_python(std::string_view text, bool is_bytes) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (const size_t index = std::string_view("\\\n\r\t").find(c); index != std::string_view::npos) {
      (escaped += '\\') += "\\nrt"[index];
    } else if (byte < ' ' || byte == 0x7F || (is_bytes && byte > 0x7F)) {
      escaped += std::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

void add_escaped_forms(const std::string& text, std::set<std::string>& forms) {
  // Python's json escapes all that is not ASCII, PHP escapes slashes, and Go escapes HTML characters.
  for (const bool is_ascii : {false, true}) {
    const std::string quoted = Json(text).dump(-1, ' ', is_ascii, Json::error_handler_t::replace);
    const std::string json = quoted.substr(1, quoted.size() - 2);
    forms.insert(
        {json, replace_all(json, "/", "\\/"),
         replace_all(replace_all(replace_all(json, "&", "\\u0026"), "<", "\\u003c"), ">", "\\u003e")});
  }
  for (const bool is_bytes : {false, true}) {
    const std::string python = escape_as_python(text, is_bytes);
    forms.insert({python, replace_all(python, "'", "\\'")});
  }
  // As `set -x` and shlex.quote write it.
  forms.insert({replace_all(text, "'", R"('\'')"), replace_all(text, "'", R"('"'"')")});
}

void add_url_forms(const std::string& text, std::set<std::string>& forms) {
  // What Python's urlencode, quote and requote_uri, encodeURIComponent and HTML forms leave unescaped.
  for (const std::string_view unescaped : {"~", "~/", "~!#$%&'()*+,/:;=?@[]", "~!*'()", "*"}) {
    for (const bool is_uppercase : {true, false}) {
      const std::string encoded = percent_encode(text, unescaped, is_uppercase);
      forms.insert({encoded, replace_all(encoded, "%20", "+")});
    }
  }
}

// Within longer data, a secret starts at one of three offsets in a group of three bytes. Each form has
// only the characters that depend on no neighboring byte.
void add_base64_forms(const std::string& text, std::set<std::string>& forms) {
  for (const int variant :
       {sodium_base64_VARIANT_ORIGINAL_NO_PADDING, sodium_base64_VARIANT_URLSAFE_NO_PADDING}) {
    for (size_t offset = 0; offset < 3; ++offset) {
      const std::string bytes = std::string(offset, '\0') + text;
      std::string encoded(sodium_base64_encoded_len(bytes.size(), variant), '\0');
      sodium_bin2base64(encoded.data(), encoded.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                        bytes.size(), variant);
      const size_t begin = (offset * 8 + 5) / 6;
      forms.insert(encoded.substr(begin, bytes.size() * 8 / 6 - begin));
    }
  }
}

}  // namespace

void SecretEncodings::add(const std::string& secret) {
  const std::string trimmed(trim(secret));
  if (trimmed.empty()) return;
  std::set<std::string> values{trimmed};
  for (const auto& match : credentials::Scanner(trimmed, true).scan(0).matches)
    values.emplace(credentials::get_secret_value(trimmed, match));
  // A client decodes the password of a URL before it prints or sends it.
  for (const auto& value : std::set(values)) {
    if (const std::string decoded = percent_decode(value); decoded.size() >= kMinDerivedLength)
      values.insert(decoded);
  }
  for (const auto& value : values) {
    literal.insert(value);
    add_escaped_forms(value, literal);
    add_url_forms(value, literal);
    if (value.size() >= kMinDerivedLength) add_base64_forms(value, base64);
  }
  for (const auto& line : split(trimmed, '\n')) {
    if (trim(line).size() < kMinDerivedLength) continue;
    add_escaped_forms(*literal.emplace(trim(line)).first, literal);
  }
}

}  // namespace cogway::launcher
