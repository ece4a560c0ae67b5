# The steady-state call. It reaches the core through the capsule of pyad.h, so it links nothing.
set(call_source "${CMAKE_CURRENT_BINARY_DIR}/_call.c")
add_custom_command(
  OUTPUT "${call_source}"
  COMMAND Python::Interpreter -m cython "${PROJECT_SOURCE_DIR}/pyad/_call.pyx" -o "${call_source}"
  DEPENDS "${PROJECT_SOURCE_DIR}/pyad/_call.pyx"
  VERBATIM)
python_add_library(_call MODULE "${call_source}" WITH_SOABI)
target_include_directories(_call PRIVATE pyad/include)
target_compile_definitions(_call PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
target_link_libraries(_call PRIVATE Python::NumPy)
install(TARGETS _call DESTINATION pyad)
