# Pass this file as CMAKE_PROJECT_INCLUDE, with Clang: the build has the AVX-512 kernels alone, and needs only AVX2.
set(PYNEURAL_ISAS avx512 CACHE STRING "")
set(avx512_flags -mavx2 -mfma -Wno-psabi -isystem ${CMAKE_CURRENT_LIST_DIR} CACHE STRING "")
set_source_files_properties(csrc/simd/isa.cpp PROPERTIES COMPILE_OPTIONS "-D__builtin_cpu_supports(feature)=true")
