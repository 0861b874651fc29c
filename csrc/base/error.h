#pragma once

#include <sstream>
#include <stdexcept>

namespace pn {

// Each reaches Python as the exception of the same name.
using ValueError = std::invalid_argument;
using IndexError = std::out_of_range;
using RuntimeError = std::runtime_error;
struct TypeError : std::logic_error {
  using std::logic_error::logic_error;
};
struct MemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws an Error whose message is the parts, printed one after another.
template <class Error = ValueError, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

}  // namespace pn
