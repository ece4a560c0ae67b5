# The part of the runtime that `pyad.export` copies into each library. A C program links it, so it
# may need nothing of the C++ library, nor of a sanitizer.
file(GLOB exported_sources CONFIGURE_DEPENDS csrc/runtime/exported/*.cpp)
add_library(pyad_exported STATIC ${exported_sources})
target_include_directories(pyad_exported PRIVATE csrc pyad/include)
set_target_properties(pyad_exported PROPERTIES PREFIX "" OUTPUT_NAME exported_runtime SUFFIX .a)
if(MSVC)
  target_compile_options(pyad_exported PRIVATE /fp:precise /permissive- /utf-8 /GR- /GL- /Zl)
  target_compile_definitions(pyad_exported PRIVATE NOMINMAX _USE_STD_VECTOR_ALGORITHMS=0)
else()
  target_compile_options(pyad_exported PRIVATE -O3 -g0 -fno-exceptions -fno-rtti -fno-lto
    -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -ffp-contract=off -fno-math-errno -fwrapv)
endif()
install(TARGETS pyad_exported ARCHIVE DESTINATION pyad)
