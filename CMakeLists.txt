cmake_minimum_required(VERSION 3.26)
set(CMAKE_OSX_DEPLOYMENT_TARGET 13.3 CACHE STRING "The first with std::to_chars for floats")
project(pyad LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(NOT MSVC)
  # Users wait for this build, and little of it runs in a steady-state call.
  set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
  set_source_files_properties(csrc/ir/op.cpp csrc/runtime/bytecode.cpp csrc/runtime/cache.cpp
    csrc/runtime/fourier.cpp csrc/runtime/interpreter.cpp
    PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
endif()

set(PYAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(PYAD_SANITIZE)
  add_compile_options(-fsanitize=${PYAD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PYAD_SANITIZE})
endif()

# The core knows nothing of Python.
file(GLOB core_sources CONFIGURE_DEPENDS
  csrc/ir/*.cpp csrc/passes/*.cpp csrc/autodiff/*.cpp csrc/codegen/*.cpp csrc/runtime/*.cpp)
add_library(pyad_core STATIC ${core_sources})
target_include_directories(pyad_core PUBLIC csrc pyad/include)
find_package(Threads REQUIRED)
target_link_libraries(pyad_core PUBLIC Threads::Threads)
# Most of a file's compile time would go on the standard headers.
target_precompile_headers(pyad_core PRIVATE
  <algorithm> <atomic> <cmath> <functional> <map> <memory> <optional> <set> <span> <string>
  <unordered_map> <unordered_set> <variant> <vector>)
# Every backend must round primal values alike, so products and sums are never contracted.
if(MSVC)
  target_compile_options(pyad_core PUBLIC /bigobj /fp:precise /permissive- /utf-8)
  target_compile_definitions(pyad_core PUBLIC NOMINMAX)
else()
  target_compile_options(pyad_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers
    -ffp-contract=off -fno-math-errno -fwrapv)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE pyad_core Python::NumPy)
install(TARGETS _core DESTINATION pyad)

include(cmake/cython.cmake)
