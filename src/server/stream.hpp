#pragma once

#include <boost/asio/error.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/error.hpp>

#include "server/channel.hpp"

namespace cogway::server {

namespace beast = boost::beast;

// A Channel as the stream that Beast reads.
class Stream {
 public:
  explicit Stream(Channel& channel) : channel_(channel) {}

  template <typename Buffers>
  size_t read_some(const Buffers& buffers, beast::error_code& failure) {
    const auto first = *beast::buffers_range_ref(buffers).begin();
    const size_t count = checked(channel_.read(first.data(), first.size()), failure);
    if (count == 0 && channel_.has_ended()) failure = boost::asio::error::eof;
    return count;
  }

  // Beast asks for this form too, but does not call it.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);

 private:
  static size_t checked(size_t count, beast::error_code& failure) {
    failure = count == 0 ? beast::error_code(boost::asio::error::connection_aborted) : beast::error_code();
    return count;
  }

  Channel& channel_;
};

}  // namespace cogway::server
