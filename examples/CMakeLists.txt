# A project of its own, built against an installed uct_ud:
#   cmake -S examples -B examples/build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples/build
cmake_minimum_required(VERSION 3.22)
project(uct_ud_examples LANGUAGES C CXX)

if(NOT TARGET uct_ud::uct_ud)
    find_package(uct_ud REQUIRED)
endif()

add_executable(hello hello.cc)
target_link_libraries(hello PRIVATE uct_ud::uct_ud)

add_executable(hello_c hello.c)
set_target_properties(hello_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(hello_c PRIVATE uct_ud::uct_ud)

find_package(Threads REQUIRED)
add_executable(kv_server kv_server.cc)
target_link_libraries(kv_server PRIVATE uct_ud::uct_ud Threads::Threads)

add_executable(kv_client kv_client.c)
set_target_properties(kv_client PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(kv_client PRIVATE uct_ud::uct_ud)
