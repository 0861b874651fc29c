#pragma once

#include <cstdint>
#include <ostream>
#include <type_traits>

#include "base/error.h"
#include "base/index.h"

namespace pn {

// Arithmetic runs on the two floats. The others hold ids, masks, and data that waits to be converted.
enum class DType : std::uint8_t { float32, float64, int64, uint8, boolean };

constexpr bool is_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

constexpr Index size_of(DType dtype) {
  return dtype == DType::float32 ? 4 : dtype == DType::float64 || dtype == DType::int64 ? 8 : 1;
}

constexpr const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"float32", "float64", "int64", "uint8", "bool"};
  return kNames[static_cast<int>(dtype)];
}

inline std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

// Calls `body.operator()<T>()` with the C++ type of a float dtype: `with_float(dtype, [&]<class T>() { ... })`.
template <class Body>
decltype(auto) with_float(DType dtype, Body&& body) {
  if (dtype == DType::float32) return body.template operator()<float>();
  if (dtype != DType::float64) fail<TypeError>("expected float32 or float64, got ", dtype);
  return body.template operator()<double>();
}

// The same for every dtype.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  if (dtype == DType::int64) return body.template operator()<Index>();
  if (dtype == DType::uint8) return body.template operator()<std::uint8_t>();
  if (dtype == DType::boolean) return body.template operator()<bool>();
  return with_float(dtype, body);
}

}  // namespace pn
