# Defines uct_ud::uct_ud (shared) and uct_ud::uct_ud_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/uct_ud-targets.cmake)
