#include "runner/explanation.hpp"

#include <algorithm>

#include "python/environments.hpp"
#include "runner/cache_key.hpp"
#include "runner/configuration.hpp"
#include "targets/step_command.hpp"

namespace cogway::runner {
namespace {

constexpr size_t kMostNamedPackages = 8;
constexpr size_t kMostNamedPlaces = 4;

CacheKey::Parts parts_of(const store::Step& step) {
  CacheKey key = CacheKey::from_text(step.cache_key);
  if (!key.custom.empty()) return {{"custom cache key", key.custom}, {"outputs", key.own["outputs"]}};
  key.own.merge(key.outside);
  return key.own;
}

std::string package_changes(const store::Home& home, const std::string& before, const std::string& after) {
  const auto was = python::packages_with_digest(home, before.substr(1));
  const auto is = python::packages_with_digest(home, after.substr(1));
  if (!was || !is) return "";
  const auto only_in = [](const Strings& these, const Strings& others) {
    Strings names;
    std::ranges::copy_if(these, std::back_inserter(names),
                         [&](const auto& name) { return std::ranges::find(others, name) == others.end(); });
    if (names.size() > kMostNamedPackages) {
      names.resize(kMostNamedPackages);
      names.emplace_back("...");
    }
    return names.empty() ? "nothing" : join(names, ", ");
  };
  return std::format(": {} -> {}", only_in(*was, *is), only_in(*is, *was));
}

// The first few places where two long values differ.
std::string differences(const Json& before, const Json& after) {
  if (!before.is_structured() || !after.is_structured()) return "";
  const Json was = before.flatten();
  const Json is = after.flatten();
  Json both = was;
  both.update(is);
  Strings lines;
  for (const auto& [place, value] : both.items()) {
    if (member(was, place) == member(is, place)) continue;
    lines.push_back(lines.size() == kMostNamedPlaces
                        ? "..."
                        : std::format("{}: {} -> {}", place, excerpt(dump(member(was, place))),
                                      excerpt(dump(member(is, place)))));
    if (lines.size() > kMostNamedPlaces) break;
  }
  return lines.empty() ? "" : " at " + join(lines, "; ");
}

// A key only holds a folder's digest, so this goes by the files' times.
std::string files_written(const StateStore& state, const store::Run& run, const store::Step& earlier,
                          const store::Step& step) {
  Strings names;
  Findings().attempt("", [&] {
    const std::string image = CacheKey::from_text(step.cache_key).outside["image name"];
    std::string mapped = targets::mapped_image(image, load_settings(state.home, run.folder, run.options));
    if (mapped.starts_with("host:"))
      names = storage::changed_between(mapped.substr(5), {.left_out = {state.home.root()}, .is_code = true},
                                       earlier.started, step.started);
  });
  if (names.size() > kMostNamedPlaces) {
    names.resize(kMostNamedPlaces);
    names.emplace_back("...");
  }
  return names.empty() ? "" : ". Written meanwhile: " + join(names, ", ");
}

std::string sentence_for(const Change& change, const store::Home& home) {
  const std::string& part = change.part;
  if (part == "after") return "a step that it only runs after (.after) ran again";
  if (!change.before) return std::format("the {} is new", part);
  if (!change.after) return std::format("the {} is gone", part);
  if (part == "command") return "the command changed: its code, or a value that is written into it";
  if (part == "packages")
    return "the packages changed" + package_changes(home, *change.before, *change.after);
  if (part == "folder") return "the content of the mapped folder changed";
  if (part == "outputs") return "the declared outputs changed";
  if (part.starts_with("input ")) return std::format("the content or metadata of the {} changed", part);
  if (change.before->starts_with('#') || change.after->starts_with('#'))
    return std::format("the {} changed", part);
  return std::format("the {} changed: {} -> {}", part, *change.before, *change.after);
}

}  // namespace

std::vector<Change> changes_between(const store::Step& earlier, const store::Step& step,
                                    const store::Home& home) {
  const auto before = parts_of(earlier);
  const auto after = parts_of(step);
  std::map<std::string, Change> changes;
  for (const auto& [part, value] : before) changes[part].before = value;
  for (const auto& [part, value] : after) changes[part].after = value;
  std::vector<Change> list;
  for (auto& [part, change] : changes) {
    if (change.before == change.after) continue;
    change.part = part;
    change.sentence = sentence_for(change, home);
    if (std::string_view name = part; consume(name, "parameter ") && change.sentence.ends_with("changed"))
      change.sentence += differences(member(store::stored_json(earlier.parameters), name),
                                     member(store::stored_json(step.parameters), name));
    list.push_back(std::move(change));
  }
  return list;
}

Explanation explain(StateStore& state, const store::Run& run, const store::Step& step) {
  store::Database& database = state.database;
  if (step.is_cached()) {
    const store::Run origin = store::run_numbered(database, store::step_with_id(database, step.source).run);
    return {
        std::format("cached: its key is the same as in run {}, whose outputs are intact", origin.short_id()),
        origin.id};
  }
  if (step.cache_key == "{}") return {"it did not run: " + step.detail};

  Explanation explanation;
  const auto earlier = store::earlier_step(database, run, step);
  if (earlier) {
    explanation.compared_with = store::run_numbered(database, earlier->run).id;
    explanation.changes = changes_between(*earlier, step, state.home);
    for (Change& change : explanation.changes) {
      if (change.part == "folder") change.sentence += files_written(state, run, *earlier, step);
    }
  }
  const std::string since = "run " + explanation.compared_with.substr(0, 8);
  if (!step.cache_note.empty()) {
    explanation.reason = step.cache_note;
  } else if (!earlier) {
    explanation.reason = "no earlier run of this pipeline has this step, and no other step has its key";
  } else if (!explanation.changes.empty()) {
    explanation.reason = "its key has changed since " + since;
  } else if (earlier->state != plan::State::Succeeded || earlier->ended > step.started) {
    explanation.reason = std::format("its key is the same as in {}, but there it had not succeeded", since);
  } else if (!earlier->is_cacheable && !earlier->is_cached()) {
    explanation.reason = std::format("its key is the same as in {}, but that result was not kept: {}", since,
                                     earlier->cache_note);
  } else {
    explanation.reason = std::format(
        "its key is the same as in {}, but that result has been removed, has served an equal step of this "
        "run, or names an input that has moved",
        since);
  }
  explanation.reason.insert(0, "not cached: ");
  return explanation;
}

}  // namespace cogway::runner
