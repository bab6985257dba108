// Launchers have no standard error and inherit no variables, so the sanitizers' reports go to files.
#ifdef REPORT_PATH
// NOLINTBEGIN
extern "C" const char* __asan_default_options() {
  return "log_path=" REPORT_PATH;
}

extern "C" const char* __ubsan_default_options() {
  return "log_path=" REPORT_PATH;
}

// By default it sleeps for a second at exit, while the process still holds its locks.
extern "C" const char* __tsan_default_options() {
  return "atexit_sleep_ms=0:log_path=" REPORT_PATH;
}
// NOLINTEND
#endif
