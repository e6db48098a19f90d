find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_library(UCTUD_IBVERBS ibverbs REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cc uct_ud/*.cc)
add_library(uct_ud_objects OBJECT ${sources})
set_target_properties(uct_ud_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(uct_ud_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_options(uct_ud_objects PRIVATE -fno-plt -fno-semantic-interposition)
target_link_libraries(uct_ud_objects PUBLIC Boost::headers)

add_library(uct_ud SHARED $<TARGET_OBJECTS:uct_ud_objects>)
add_library(uct_ud_static STATIC $<TARGET_OBJECTS:uct_ud_objects>)
foreach(library uct_ud uct_ud_static)
    add_library(uct_ud::${library} ALIAS ${library})
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${UCTUD_IBVERBS} Threads::Threads)
endforeach()

# For tests and benchmarks that reach below the public API.
add_library(uct_ud_internal INTERFACE)
target_include_directories(uct_ud_internal INTERFACE .)
target_link_libraries(uct_ud_internal INTERFACE uct_ud_static Boost::headers)
