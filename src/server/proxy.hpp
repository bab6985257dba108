#pragma once

#include <atomic>

#include "server/client.hpp"

namespace cogway::server {

// A replica as requests see it.
struct Backend {
  Backend(int port, const std::string& guard_directory)
      : client(std::make_shared<Client>(port, guard_directory)) {}

  std::shared_ptr<Client> client;
  std::atomic<bool> is_healthy = false;
  std::atomic<int> requests = 0;  // In flight.
};

struct Share {
  std::string deployment;
  std::string version;  // "MODEL_ID@NUMBER"; empty for a service.
  std::string predict_path;
  int percent = 0;
  std::vector<std::shared_ptr<Backend>> backends;
};

// Hands requests to the replicas of endpoints. Any thread may call it.
class Proxy {
 public:
  // By an endpoint's id, and by its name if no other has that.
  using Table = std::map<std::string, std::vector<Share>, std::less<>>;

  // Once this returns, a replica that the table lacks gets no further request.
  void publish(Table table);

  struct Answer {
    Response response;
    std::string deployment;
    std::string version;
  };

  // An empty path in the request stands for the deployment's predict route.
  Answer forward(const std::string& endpoint, Request request, bool wants_whole_body);

 private:
  struct Choice;
  Choice choose(const std::string& endpoint);

  std::mutex mutex_;
  Table table_;
  std::map<std::string, unsigned> turns_;
};

}  // namespace cogway::server
