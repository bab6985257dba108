#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

// Recognizes credentials by their syntax: passwords in URLs, and tokens with a well-known prefix.
// It is header-only because the static launcher, which links few sources of base, needs it too.
namespace cogway::credentials {

struct Match {
  size_t context_begin;  // Of the user name, query key or token prefix that precedes the credential.
  size_t begin;
  size_t end;
  bool is_token;
};

struct Scan {
  std::vector<Match> matches;
  size_t undecided_begin;  // More input could turn the text from this offset on into a credential.
};

constexpr size_t kMaxLength = 4096;
constexpr size_t kMinTokenBodyLength = 20;
constexpr size_t kMinRandomRunLength = 12;

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

constexpr bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

constexpr bool is_token_character(char c) {
  return is_alphanumeric(c) || c == '_' || c == '-';
}

// Whether `text` has a run of letters and digits that is typical of a generated key, and not of a word.
constexpr bool has_random_run(std::string_view text, size_t min_run_length = kMinRandomRunLength) {
  size_t digit_count = 0;
  size_t upper_count = 0;
  size_t lower_count = 0;
  for (const char c : text) {
    if (!is_alphanumeric(c)) {
      digit_count = upper_count = lower_count = 0;
      continue;
    }
    ++(is_digit(c) ? digit_count : c >= 'a' ? lower_count : upper_count);
    const bool is_mixed =
        (digit_count > 0 && upper_count + lower_count > 0) || (upper_count >= 4 && lower_count >= 4);
    if (is_mixed && digit_count + upper_count + lower_count >= min_run_length) return true;
  }
  return false;
}

class Scanner {
 public:
  Scanner(std::string_view text, bool is_complete)
      : text_(text), is_complete_(is_complete), scan_{.undecided_begin = text.size()} {}

  // The text before `offset` is only context.
  Scan scan(size_t offset) && {
    const char* data = text_.data();
    for (size_t begin = std::max<size_t>(offset, 1), size = text_.size(); begin < size; ++begin) {
      const char previous = data[begin - 1];
      if (previous == '/') {
        match_user_info(begin);
      } else if (previous == '=') {
        match_query_value(begin);
      } else if (previous == '_' || previous == '-' || previous == '.' || previous == 'y') {
        match_token(begin);
      }
    }
    return std::move(scan_);
  }

 private:
  struct TokenFormat {
    std::string_view prefix;  // Its last character must be one that scan() tests for.
    size_t min_body_length = kMinTokenBodyLength;
    size_t min_run_length = 16;
  };

  // Returns the end of the field at `begin`, or `begin` if more input could extend the field.
  template <typename IsMember>
  size_t find_field_end(size_t begin, IsMember is_member) {
    size_t end = begin;
    while (end < text_.size() && end - begin < kMaxLength && is_member(text_[end])) ++end;
    if (end < text_.size() || is_complete_) return end;
    scan_.undecided_begin = std::min(scan_.undecided_begin, begin);
    return begin;
  }

  static bool is_url_character(char c, std::string_view delimiters) {
    return static_cast<unsigned char>(c) > ' ' && !std::string_view("\"'`<>\\#").contains(c) &&
           !delimiters.contains(c);
  }

  // A template's field, a shell variable, or a value that is masked already.
  static bool is_placeholder(std::string_view value) {
    return value.empty() || value.contains('{') || value.starts_with('*') || value.starts_with("$(") ||
           value.starts_with("%(") || value == "%s" || (value.starts_with('$') && !has_random_run(value, 6));
  }

  void match_user_info(size_t begin) {
    const std::string_view before = text_.substr(0, begin);
    if (!before.ends_with("://")) return;
    const size_t end = find_field_end(begin, [](char c) { return is_url_character(c, "/?"); });
    const std::string_view authority = text_.substr(begin, end - begin);
    const size_t at_sign = authority.rfind('@');
    // An image reference has the form NAME:TAG@sha256:DIGEST.
    if (at_sign == std::string_view::npos || authority.substr(at_sign).starts_with("@sha256:")) return;
    const std::string_view user_info = authority.substr(0, at_sign);
    const size_t colon = user_info.find(':');
    const std::string_view user = user_info.substr(0, colon);
    // Git hosts and package indexes accept a token as the user name.
    if (before.ends_with("https://") && !is_placeholder(user) && has_random_run(user, kMinTokenBodyLength))
      scan_.matches.push_back({begin, begin, begin + user.size(), false});
    if (colon == std::string_view::npos) return;
    const std::string_view password = user_info.substr(colon + 1);
    // In HOST:PORT;user=NAME@DOMAIN, the colon precedes a port.
    const size_t digits_end = password.find_first_not_of("0123456789");
    const bool is_port =
        digits_end > 0 && digits_end == password.find_first_of(",;") && digits_end != std::string_view::npos;
    if (is_placeholder(password) || is_port) return;
    const size_t password_begin = begin + colon + 1;
    scan_.matches.push_back({user.contains('{') || user.contains('$') ? password_begin : begin,
                             password_begin, begin + at_sign, false});
  }

  void match_query_value(size_t begin) {
    static constexpr auto kKeys = std::to_array<std::string_view>(
        {"password=", "Password=", "passwd=", "token=", "access_token=", "private_token=", "api_key=",
         "apikey=", "client_secret=", "sig=", "AccountKey=", "SharedAccessKey="});
    const std::string_view before = text_.substr(0, begin);
    for (const std::string_view key : kKeys) {
      if (begin <= key.size() || !before.ends_with(key)) continue;
      const std::string_view preceding = before.substr(0, begin - key.size());
      const bool is_in_url = preceding.ends_with('?') || preceding.ends_with('&');
      // As in "host=db password=X" and "AccountName=a;AccountKey=X", but not "connect(host, password=x)".
      const bool is_in_connection_string =
          preceding.ends_with(';') ||
          (key == "password=" && preceding.size() > 1 && preceding.ends_with(' ') &&
           is_alphanumeric(preceding[preceding.size() - 2]));
      if (!is_in_url && !is_in_connection_string) continue;
      const size_t end = find_field_end(begin, [](char c) { return is_url_character(c, "&;,)"); });
      const std::string_view value = text_.substr(begin, end - begin);
      if (!is_placeholder(value) && (is_in_url || has_random_run(value, 8)))
        scan_.matches.push_back({begin - key.size(), begin, end, false});
    }
  }

  bool is_word_start(size_t offset) const {
    if (offset == 0 || !is_token_character(text_[offset - 1])) return true;
    // After an escape such as \n or %3D.
    return (offset >= 2 && text_[offset - 2] == '\\') || (offset >= 3 && text_[offset - 3] == '%');
  }

  void match_token(size_t begin) {
    static constexpr auto kFormats = std::to_array<TokenFormat>({
        {"hf_", 30, 30},   {"sk-"},           {"sk_live_"},
        {"ghp_"},          {"gho_"},          {"ghu_"},
        {"ghs_"},          {"ghr_"},          {"github_pat_"},
        {"glpat-", 20, 5}, {"xoxb-"},         {"xoxp-"},
        {"xapp-"},         {"AIzaSy", 33, 8}, {"ya29.", 40, 8},
        {"pypi-", 50},     {"npm_", 36, 36},  {"dckr_pat_", 20, 5},
        {"nvapi-", 40, 8}, {"wandb_v1_"},     {"gsk_", 40},
        {"r8_", 30, 30},
    });
    // Most positions fail this test, which is cheaper than comparing every prefix.
    for (size_t end = begin; end < text_.size() && end < begin + kMinTokenBodyLength; ++end) {
      if (!is_token_character(text_[end])) return;
    }
    const std::string_view before = text_.substr(0, begin);
    for (const auto& [prefix, min_body_length, min_run_length] : kFormats) {
      if (!before.ends_with(prefix) || !is_word_start(begin - prefix.size())) continue;
      const size_t end = find_field_end(begin, is_token_character);
      if (end - begin >= min_body_length && has_random_run(text_.substr(begin, end - begin), min_run_length))
        scan_.matches.push_back({begin - prefix.size(), begin, end, true});
    }
  }

  std::string_view text_;
  bool is_complete_;
  Scan scan_;
};

// The part of `text` to treat as the secret value. A password such as "postgres" also occurs in other
// text, so it includes its user name.
inline std::string_view get_secret_value(std::string_view text, const Match& match) {
  constexpr size_t kMinDistinctLength = 8;
  const std::string_view value = text.substr(match.begin, match.end - match.begin);
  const bool is_distinct = value.size() >= kMinDistinctLength && std::ranges::any_of(value, is_digit);
  return is_distinct && !match.is_token ? value
                                        : text.substr(match.context_begin, match.end - match.context_begin);
}

}  // namespace cogway::credentials
