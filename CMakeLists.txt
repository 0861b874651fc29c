cmake_minimum_required(VERSION 3.18...4.0)
project(pyneural LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # it would mix code built for different instruction sets

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX) # without it, the package runs on one thread

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(instruction_sets baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets baseline neon)
else()
  set(instruction_sets baseline)
endif()
set(PYNEURAL_ISAS "${instruction_sets}" CACHE STRING "Instruction sets to build the kernels for, oldest first")
set(avx2_flags -mavx2 -mfma CACHE STRING "Compiler flags of the AVX2 kernels")
set(avx512_flags -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma CACHE STRING "Compiler flags of the AVX-512 kernels")

# Kernels write their FMAs out, so that every path through them rounds alike.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
include_directories(csrc)

option(PYNEURAL_SANITIZE "Build with Clang's AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(PYNEURAL_SANITIZE)
  add_compile_definitions(PN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -gline-tables-only)
  # Unrolled kernels take six times as long to compile with these checks. ASan still sees each access that they make.
  set(kernel_flags -fno-sanitize=pointer-overflow,null,object-size,alignment -fno-sanitize-address-use-after-scope
                   -fsanitize-address-outline-instrumentation)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/kernels/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
list(REMOVE_ITEM sources ${kernel_sources} ${binding_sources})

foreach(isa IN LISTS PYNEURAL_ISAS)
  string(TOUPPER ${isa} upper_isa)
  add_compile_definitions(PN_HAS_${upper_isa})
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE PN_ISA=${isa} PN_FOR_${upper_isa})
  target_compile_options(kernels_${isa} PRIVATE ${${isa}_flags} ${kernel_flags})
  list(APPEND kernel_objects $<TARGET_OBJECTS:kernels_${isa}>)
endforeach()

add_library(engine OBJECT ${sources})
target_compile_options(engine PRIVATE $<$<CONFIG:Release>:-O2>)
target_precompile_headers(engine PRIVATE <algorithm> <functional> <memory> <optional> <span> <sstream> <variant> <vector>)
add_library(bindings OBJECT ${binding_sources})
target_compile_options(bindings PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_definitions(bindings PRIVATE PN_VERSION="${SKBUILD_PROJECT_VERSION}")
target_link_libraries(bindings PRIVATE pybind11::module)
target_precompile_headers(bindings PRIVATE <pybind11/pybind11.h> <pybind11/numpy.h> <pybind11/stl.h>)

# The order matters. Of an inline function that several files share, the linker keeps the first copy,
# and that must be the one built for the oldest instruction set.
Python_add_library(_core MODULE WITH_SOABI $<TARGET_OBJECTS:engine> $<TARGET_OBJECTS:bindings> ${kernel_objects})
if(OpenMP_CXX_FOUND)
  target_link_libraries(engine PRIVATE OpenMP::OpenMP_CXX)
  target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX)
endif()
install(TARGETS _core DESTINATION pyneural)

add_custom_command(
  OUTPUT capi.cpp
  COMMAND ${Python_EXECUTABLE} -m cython --cplus ${CMAKE_SOURCE_DIR}/pyneural/capi.pyx --output-file capi.cpp
  DEPENDS pyneural/capi.pyx pyneural/capi.pxd
  VERBATIM)
Python_add_library(capi MODULE WITH_SOABI capi.cpp)
target_compile_options(capi PRIVATE -O1 -w) # generated code
install(TARGETS capi DESTINATION pyneural)
