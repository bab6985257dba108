#pragma once

#include "server/router.hpp"
#include "server/submissions.hpp"
#include "store/search.hpp"

// What all kinds of KFP's resources share.
namespace cogway::server::kfp {

// Columns by the keys that a list may be filtered and sorted by.
using Columns = std::map<std::string, const char*>;

// Answers a list's request, with its filter, sort_by, page_size and page_token.
Json list(const Call& call, store::Search search, const Columns& columns, const char* field,
          const std::function<Json(const std::string& id)>& describe);
// `parent` may be empty. `columns` add to those that all entries have.
Json list_entries(const Call& call, const char* kind, const std::string& parent, Columns columns,
                  const char* field, Json (*describe)(const store::Entry&));

// Refuses an empty or overlong name, and one that is taken.
store::Entry add_entry(const Call& call, store::Entry entry);
std::string checked_title(std::string title);
std::string experiment_in(const Node& request);

Json describe_entry(const store::Entry& entry, const char* id_field);
// Stored documents, in the form of a pipeline_spec.
Json spec_of(const Json& documents);
// As KFP's error fields have it.
Json status_of(const std::string& message);

}  // namespace cogway::server::kfp
