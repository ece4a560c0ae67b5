# The steady-state call. It reaches the core through the capsule of call_api.h, so it links nothing.
file(GLOB fast_parts CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/pyad/call/*.pxi")
set(fast_pyx "${PROJECT_SOURCE_DIR}/pyad/call/_fast.pyx")
set(fast_c "${CMAKE_CURRENT_BINARY_DIR}/_fast.c")
add_custom_command(
  OUTPUT "${fast_c}"
  COMMAND Python::Interpreter -m cython "${fast_pyx}" -o "${fast_c}"
  DEPENDS "${fast_pyx}" ${fast_parts} "${PROJECT_SOURCE_DIR}/pyad/include/pyad.pxd"
  VERBATIM)
python_add_library(_fast MODULE "${fast_c}" WITH_SOABI)
target_include_directories(_fast PRIVATE csrc pyad/include)
target_compile_definitions(_fast PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
target_link_libraries(_fast PRIVATE Python::NumPy)
install(TARGETS _fast DESTINATION pyad/call)
