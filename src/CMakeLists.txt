find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_library(UCTUD_IBVERBS ibverbs REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cc uct_ud/*.cc)

# One unit for the engine: its steps inline into each other, and Boost is parsed once.
set(engine common/bias.cc common/call_gate.cc common/timer_wheel.cc)
foreach(folder memory protocol port channel ops endpoint report iface api)
    file(GLOB group CONFIGURE_DEPENDS uct_ud/${folder}/*.cc)
    list(APPEND engine ${group})
endforeach()
set_source_files_properties(${engine} PROPERTIES UNITY_GROUP engine)

# One unit for each of these, which builds several times faster.
foreach(folder c config datapath/bond datapath/udp datapath/verbs rendezvous)
    file(GLOB group CONFIGURE_DEPENDS uct_ud/${folder}/*.cc)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${group} PROPERTIES UNITY_GROUP ${name})
endforeach()

add_library(uct_ud_objects OBJECT ${sources})
set_target_properties(uct_ud_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
if(UCTUD_SANITIZE)
    # With checks in them, the functions that [[gnu::flatten]] makes take GCC ten minutes.
    target_compile_definitions(uct_ud_objects PRIVATE flatten=hot)
endif()
target_include_directories(uct_ud_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(uct_ud_objects PUBLIC Boost::headers)
# A unique symbol would keep the library, or a plugin that holds it, loaded after dlclose().
# Clang's function check would reject the handlers of the C API; see uct_ud/c/iface.cc.
target_compile_options(uct_ud_objects PRIVATE -fno-plt -fno-semantic-interposition
                       $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>
                       $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

# Packing two header fields into a vector takes more instructions than storing each.
target_compile_options(uct_ud_objects PRIVATE -fno-tree-slp-vectorize)

add_library(uct_ud_static STATIC $<TARGET_OBJECTS:uct_ud_objects>)
set_target_properties(uct_ud_static PROPERTIES OUTPUT_NAME uct_ud)

add_library(uct_ud SHARED $<TARGET_OBJECTS:uct_ud_objects>)
# Raise it whenever a struct of the C++ API changes, be it only by a field at its end.
set(abi_version 2)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/uct_ud/exports.map)
set_target_properties(uct_ud PROPERTIES
                      VERSION ${abi_version}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
                      SOVERSION ${abi_version} LINK_DEPENDS ${exports})
target_link_options(uct_ud PRIVATE "LINKER:--version-script=${exports}"
                    LINKER:-Bsymbolic-functions)

foreach(library uct_ud uct_ud_static)
    add_library(uct_ud::${library} ALIAS ${library})
    target_compile_features(${library} INTERFACE cxx_std_20)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${UCTUD_IBVERBS}>
                          $<INSTALL_INTERFACE:ibverbs> Threads::Threads)
endforeach()
# A project that enables only C links with the C driver, which leaves out the C++ runtime.
foreach(runtime stdc++ m)
    target_link_libraries(uct_ud_static INTERFACE $<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:${runtime}>>)
endforeach()

# For tests and benchmarks that reach below the public API.
add_library(uct_ud_internal INTERFACE)
target_include_directories(uct_ud_internal INTERFACE .)
target_link_libraries(uct_ud_internal INTERFACE uct_ud_static Boost::headers)
