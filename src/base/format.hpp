#pragma once

#include <format>

// In C++23 mode, libstdc++ instantiates all formatters in each translation unit that calls std::format,
// which takes over two seconds. This declaration leaves that to format.cpp.
#if _GLIBCXX_RELEASE == 16
extern template std::__format::_Sink_iter<char> std::__format::__do_vformat_to<char, 1>(
    std::__format::_Sink_iter<char>, std::string_view, std::format_context&);
#endif
