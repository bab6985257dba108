#pragma once

#include <map>
#include <string>

#include "runner/context.hpp"
#include "store/home.hpp"

namespace cogway::cli {

// A run's progress on standard error: a line for each event and, on a terminal, a live view below them.
class Progress final : public runner::Observer {
 public:
  explicit Progress(const store::Home& home) : home_(home) {}
  ~Progress() override { flush(); }

  void begin(const store::Run& run);
  void step_changed(const store::Step& step, bool is_old) override;
  void say(std::string_view message) override;
  std::optional<Millis> refresh(const engine::Engine& engine) override;
  // Writes the pending lines and takes the live view away.
  void flush();

 private:
  struct Shown {
    std::string path;
    std::string attempt;  // Empty while it waits.
    std::string detail;
    Millis since = 0;
  };

  Strings live_view(const engine::Engine& engine, size_t height) const;
  void draw(const Strings& view);

  const store::Home& home_;
  std::string run_id_;
  bool is_live_ = false;
  std::string pending_;
  std::map<int64_t, Shown> active_;
  std::map<std::string_view, size_t> counts_;
  size_t drawn_lines_ = 0;
  Millis began_ = 0;
  Millis drawn_at_ = 0;
};

}  // namespace cogway::cli
