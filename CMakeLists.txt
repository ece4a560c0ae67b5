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
endif()

set(PYAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(PYAD_SANITIZE)
  add_compile_options(-fsanitize=${PYAD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PYAD_SANITIZE})
endif()

# Each folder is compiled as one unit: most of a file's time would go on templates that all use.
# So a private name must be unique within its folder.
function(add_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS csrc/${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  string(MAKE_C_IDENTIFIER ${folder} unit)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# The core knows nothing of Python.
add_library(pyad_core STATIC)
foreach(folder ir autodiff passes passes/normalise passes/products passes/schedule passes/batch
    passes/instrument codegen runtime)
  add_folder(pyad_core ${folder})
endforeach()
target_include_directories(pyad_core PUBLIC csrc pyad/include)
find_package(Threads REQUIRED)
target_link_libraries(pyad_core PUBLIC Threads::Threads)
# Every backend must round primal values alike, so products and sums are never contracted.
if(MSVC)
  target_compile_options(pyad_core PUBLIC /bigobj /fp:precise /permissive- /utf-8)
  # A mutex that is built as a constant crashes with an older msvcp140.dll, which may load first.
  target_compile_definitions(pyad_core PUBLIC NOMINMAX _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
else()
  target_compile_options(pyad_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers
    -ffp-contract=off -fno-math-errno -fwrapv)
  # These do run in a call. Options of its own keep a file out of its folder's unit.
  set_source_files_properties(csrc/ir/compressed_rows.cpp csrc/ir/op.cpp
    csrc/runtime/bytecode.cpp csrc/runtime/arena.cpp csrc/runtime/elements.cpp
    csrc/runtime/call.cpp csrc/runtime/pointer_call.cpp csrc/runtime/fourier.cpp
    csrc/runtime/interpreter.cpp csrc/runtime/overlap.cpp csrc/runtime/shifted_lu.cpp
    PROPERTIES COMPILE_OPTIONS -O3)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_core NO_EXTRAS)
add_folder(_core python)
target_link_libraries(_core PRIVATE pyad_core Python::NumPy)
install(TARGETS _core DESTINATION pyad)

include(cmake/cython.cmake)
include(cmake/exported.cmake)
