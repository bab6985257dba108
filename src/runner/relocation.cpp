#include "runner/relocation.hpp"

#include "base/hash.hpp"
#include "launcher/exit.hpp"
#include "python/relocation.hpp"
#include "runner/cache_key.hpp"
#include "storage/content.hpp"
#include "store/location.hpp"
#include "store/retention.hpp"

namespace cogway::runner {
namespace {

bool is_same_file(const std::string& left, const std::string& right) {
  std::error_code missing;
  return fs::equivalent(left, right, missing);
}

// The files are changed before the database is committed, so after a crash all of it is done again.
class Relocation {
 public:
  Relocation(StateStore& state, std::string previous_root)
      : home_(state.home),
        database_(state.database),
        previous_root_(std::move(previous_root)),
        is_copy_(exists(previous_root_ + "/state.db") && !is_same_file(previous_root_, home_.root())) {}

  void apply() {
    const auto cache_keys = translate_cache_keys();
    store::replace_stored_directory(database_, previous_root_, home_.root());
    for (const auto& [step, key] : cache_keys)
      database_.write("UPDATE steps SET cache_key = ? WHERE id = ?", {key, step});
    // Such outputs still belong to the original. Under their real path, gc takes them for a --root's.
    if (is_shared(home_.artifacts()))
      store::replace_stored_directory(database_, home_.artifacts(), fs::canonical(home_.artifacts()));
    for (const auto& run : store::read_retention(database_).runs) {
      if (!is_shared(home_.runs())) update_records(run);
      for (const auto& result : run.results) {
        if (!is_copy_ && !is_inside(result.folder, home_.root())) update_links(result.folder);
      }
    }
    for (const auto& directory : {home_.artifacts(), home_.runs(), home_.shared_root(), home_.claims(),
                                  home_.buckets(), home_.step_cache()}) {
      if (!is_shared(directory)) update_links(directory);
    }
    if (!is_shared(home_.environments()))
      python::relocate_environments(home_.environments(), get_previous_path(home_.environments()));
  }

 private:
  std::string get_previous_path(const std::string& path) const {
    return previous_root_ + path.substr(home_.root().size());
  }

  // A part of the state directory may be a symlink to another disk, which a copy then shares.
  bool is_shared(const std::string& path) const {
    return is_copy_ && is_same_file(path, get_previous_path(path));
  }

  // By step. With a hash of the previous path in its key, a finished step would run again on resume.
  std::map<int64_t, std::string> translate_cache_keys() const {
    const auto translate = [this](const Json& value) {
      return store::stored_json(
          store::replace_directory(dump(Json::array({value})), previous_root_, home_.root()))[0];
    };
    std::map<int64_t, std::string> keys;
    database_.each(
        "SELECT steps.id, runs.id, cache_key, steps.parameters FROM steps JOIN runs ON run = number WHERE "
        "instr(steps.parameters, '/') OR json_extract(cache_key, '$.own.workspace') IS NOT NULL",
        {}, [&](store::Row& row) {
          const int64_t step = row.integer();
          const std::string workspace = home_.workspace(row.text());
          const Json previous_key = store::stored_json(row.text());
          const Json parameters = store::stored_json(row.text());
          Json key = translate(previous_key);
          const auto replace_part = [&](const std::string& name, const std::string& from,
                                        const std::string& to) {
            if (member(member(previous_key, "own"), name) == from) key["own"][name] = to;
          };
          replace_part("workspace", "#" + hash_of(get_previous_path(workspace)), "#" + hash_of(workspace));
          for (const auto& [name, value] : parameters.items())
            replace_part("parameter " + name, make_key_part(dump(value)),
                         make_key_part(dump(translate(value))));
          if (key != previous_key) keys[step] = dump(key);
        });
    return keys;
  }

  void update_links(const std::string& directory) const {
    for (const auto& link : storage::links_in(directory)) {
      const std::string target = fs::read_symlink(link);
      if (!is_inside(target, previous_root_)) continue;
      if (is_inside(home_.root(), previous_root_) && is_inside(target, home_.root())) continue;
      const std::string parent = parent_of(link);
      const fs::perms permissions = fs::status(parent).permissions();
      const std::string replacement = parent + "/.link-" + random_hex(8);
      // A container may have left a directory of another user's, whose links must not make the state
      // unusable.
      std::error_code ignored;
      fs::permissions(parent, fs::perms::owner_write, fs::perm_options::add, ignored);
      fs::create_symlink(home_.root() + target.substr(previous_root_.size()), replacement, ignored);
      fs::rename(replacement, link, ignored);
      fs::permissions(parent, permissions, ignored);
    }
  }

  // A record's first line names processes, mounts and directories to clean up, which are the original's.
  void update_records(const store::RetainedRun& run) const {
    for (const auto& step : store::steps_in(database_, run.number, plan::State::Running)) {
      const std::string path = home_.record(run.id, step.attempt);
      const Strings lines = split(read_file_if_present(path).value_or(""), '\n');
      if (lines.empty() || is_locked(path)) continue;
      auto exit = lines.size() > 1 ? launcher::decode_exit(lines[1] + "\n") : std::nullopt;
      if (exit) {
        exit->outputs =
            store::stored_json(store::replace_directory(dump(exit->outputs), previous_root_, home_.root()));
      } else if (is_copy_) {
        exit = {.ending = launcher::Ending::Interrupted,
                .detail = "the state directory was copied while it ran",
                .ended = now()};
      }
      if (exit) publish_file(path, "{}\n" + encode(*exit), 0600);
    }
  }

  const store::Home& home_;
  store::Database& database_;
  std::string previous_root_;
  bool is_copy_;
};

}  // namespace

Strings relocate_state(StateStore& state) {
  store::Database& database = state.database;
  auto location = store::read_location(database);
  if (location == state.home.root()) return {};
  // One directory under two paths, as with a bind mount: live processes may be using the stored one.
  if (location && is_same_file(*location, state.home.root()) && fs::canonical(*location) == *location) {
    state.home = store::Home(*location);
    return {};
  }
  Strings previous_roots;
  try {
    database.begin();
    location = store::read_location(database);
    previous_roots = location ? Strings{*location} : store::infer_previous_locations(database, state.home);
    std::erase(previous_roots, state.home.root());
    for (const auto& root : previous_roots) Relocation(state, root).apply();
    store::write_location(database, state.home.root());
    database.commit(!previous_roots.empty());
  } catch (const StateFailure&) {
    if (location || !previous_roots.empty()) throw;
    database.roll_back();  // On a full disk, a later command records the location.
  }
  return previous_roots;
}

}  // namespace cogway::runner
