#pragma once

#include "server/router.hpp"

// KFP's REST API, version v2beta1. The patterns follow /apis/v2beta1.
namespace cogway::server::kfp {

Routes experiment_routes();
Routes pipeline_routes();
Routes run_routes();
Routes recurring_run_routes();

}  // namespace cogway::server::kfp
