// What Cogway uses of Debian's glibc that glibc 2.28 lacks. Only the wheel's program links this.
#include <dirent.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

// libstdc++ omits atomic operations while this is nonzero, so zero is always correct.
char __libc_single_threaded = 0;  // NOLINT(bugprone-reserved-identifier)

extern "C" void closefrom(int lowest_fd) noexcept {
  DIR* directory = opendir("/proc/self/fd");
  if (directory == nullptr) std::abort();  // As glibc's does.
  while (const dirent* entry = readdir(directory)) {
    const auto fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (fd >= lowest_fd && fd != dirfd(directory)) close(fd);
  }
  closedir(directory);
}

extern "C" const char* sigabbrev_np(int signal) noexcept {
  static constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                                     "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                                     "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                                     "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  return signal >= 1 && signal <= std::ssize(kNames) ? kNames[signal - 1] : nullptr;
}

extern "C" const char* sigdescr_np(int signal) noexcept {
  return sigabbrev_np(signal) == nullptr ? nullptr : strsignal(signal);
}
