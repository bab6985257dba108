#include "launcher/remote/order.hpp"

#include <sodium.h>

#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace cogway::launcher {

namespace {

constexpr std::string_view kWordStart = "@cogway-late:";

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* room_in(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

template <typename Fill>
std::string fill_text(std::string_view text, const Fill& fill) {
  std::string filled;
  for (size_t at = text.find(kWordStart); at != std::string_view::npos; at = text.find(kWordStart)) {
    const size_t start = at + kWordStart.size();
    const size_t end = text.find('@', start);
    if (end == std::string_view::npos) break;
    filled.append(text.substr(0, at)).append(fill(std::string(text.substr(start, end - start))));
    text.remove_prefix(end + 1);
  }
  return filled.append(text);
}

template <typename Fill>
Json fill_json(const Json& json, const Fill& fill) {
  if (json.is_string()) return fill_text(json.get_ref<const std::string&>(), fill);
  if (!json.is_structured()) return json;
  Json filled(json.type());
  for (auto entry = json.begin(); entry != json.end(); ++entry)
    (json.is_array() ? filled.emplace_back() : filled[fill_text(entry.key(), fill)]) =
        fill_json(*entry, fill);
  return filled;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Words, expands, expanded_variables, marked)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mirror, uri, remote, folder, may_have_content, is_checkpoint)
// The request goes beside it.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, work_folder, is_in_image, words, secret_folders, tools, mirrors,
                                   checkpoint, has_lasting_mount, names_bucket, tries_mirrors, rank, roles,
                                   password, leader, port, port_names, start_others, prints_stream,
                                   stream_folder, claim_path, exit_path, archive, survey)

std::string late_word(const std::string& name) {
  return std::format("{}{}@", kWordStart, name);
}

Request with_late_words(const Request& request, const std::map<std::string, std::string>& words) {
  return request_from(fill_json(json_of(request), [&](const std::string& name) {
    const auto known = words.find(name);
    return known != words.end() ? known->second : late_word(name);
  }));
}

Strings port_names_in(const Request& request) {
  std::set<std::string> names;
  fill_json(json_of(request), [&](const std::string& name) {
    if (name.starts_with("port-")) names.insert(name);
    return "";
  });
  return {names.begin(), names.end()};
}

// Its 32 digits serve as the cipher's 32 bytes, which makes 128 random bits.
std::string new_order_key() {
  return random_hex(crypto_secretbox_KEYBYTES);
}

std::string seal(const std::vector<Order>& orders, const std::string& key) {
  Json json = Json::array();
  for (const Order& order : orders) json.push_back(Json::array({order, json_of(order.request)}));
  std::string plain;
  Json::to_msgpack(json, plain);
  const std::string nonce = random_hex(crypto_secretbox_NONCEBYTES);
  std::string sealed(plain.size() + crypto_secretbox_MACBYTES, '\0');
  crypto_secretbox_easy(room_in(sealed), bytes_of(plain), plain.size(), bytes_of(nonce), bytes_of(key));
  return nonce + sealed;
}

std::vector<Order> unseal(std::string_view sealed, const std::string& key) {
  constexpr size_t kOverhead = crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES;
  std::string plain(std::max(sealed.size(), kOverhead) - kOverhead, '\0');
  if (sealed.size() < kOverhead || key.size() != crypto_secretbox_KEYBYTES ||
      crypto_secretbox_open_easy(room_in(plain), bytes_of(sealed.substr(crypto_secretbox_NONCEBYTES)),
                                 sealed.size() - crypto_secretbox_NONCEBYTES, bytes_of(sealed),
                                 bytes_of(key)) != 0)
    bad_environment("the attempt's orders are damaged, or ${} did not reach its job", kKeyVariable);
  std::vector<Order> orders;
  for (const Json& pair : Json::from_msgpack(plain))
    orders.emplace_back(pair[0].get<Order>()).request = request_from(pair[1]);
  return orders;
}

}  // namespace cogway::launcher
