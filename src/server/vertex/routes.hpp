#pragma once

#include "server/router.hpp"

// The parts of Vertex AI's and Cloud Storage's REST APIs. All projects and locations are one place here.
namespace cogway::server::vertex {

// The patterns follow /v1/projects/PROJECT/locations/LOCATION.
Routes job_routes();
Routes model_routes();
Routes endpoint_routes();

// These give nothing if the request is not theirs. `resource` is the path below the location.
std::optional<Response> answer_prediction(const Request& request, std::string_view resource, Proxy& proxy);
std::optional<Response> answer_storage(const Call& call);

}  // namespace cogway::server::vertex
