find_path(UCTUD_LIBFABRIC_HEADERS rdma/providers/fi_prov.h)
find_library(UCTUD_LIBFABRIC fabric)
if(NOT UCTUD_LIBFABRIC_HEADERS OR NOT UCTUD_LIBFABRIC)
    message(STATUS "libfabric's headers were not found: the provider will not be built")
    return()
endif()
file(STRINGS ${UCTUD_LIBFABRIC_HEADERS}/rdma/fabric.h version_lines
     REGEX "^#define[ \t]+FI_M(AJ|IN)OR_VERSION")
string(REGEX MATCHALL "[0-9]+" libfabric_version "${version_lines}")
list(JOIN libfabric_version . libfabric_version)
if(libfabric_version VERSION_LESS 1.17)
    message(STATUS "libfabric ${libfabric_version} is older than 1.17: the provider will not be built")
    return()
endif()
find_package(Boost 1.74 REQUIRED)
find_package(Threads REQUIRED)

# The seeded model links these too.
file(GLOB_RECURSE provider_sources CONFIGURE_DEPENDS *.cc)
add_library(uctud-fi-objects OBJECT ${provider_sources})
set_target_properties(uctud-fi-objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
uctud_build_as_one(uctud-fi-objects)
target_include_directories(uctud-fi-objects PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
target_include_directories(uctud-fi-objects SYSTEM PRIVATE ${UCTUD_LIBFABRIC_HEADERS})
target_compile_definitions(uctud-fi-objects PRIVATE UCTUD_FABRIC_MAJOR=${PROJECT_VERSION_MAJOR}
                                                    UCTUD_FABRIC_MINOR=${PROJECT_VERSION_MINOR})
# A unique symbol would keep the provider loaded after dlclose().
target_compile_options(uctud-fi-objects PRIVATE -fno-plt $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
target_link_libraries(uctud-fi-objects PRIVATE Boost::headers
                      PUBLIC ${UCTUD_LIBFABRIC} Threads::Threads ${CMAKE_DL_LIBS})

# libfabric loads only files whose name ends in fi.so, so this has no version.
add_library(uctud-fi MODULE)
set_target_properties(uctud-fi PROPERTIES INSTALL_RPATH "$ORIGIN/.."
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(uctud-fi PRIVATE uctud-fi-objects uct_ud::uct_ud)
target_link_options(uctud-fi PRIVATE LINKER:-z,relro
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(UCTUD_INSTALL)
    install(TARGETS uctud-fi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/libfabric)
endif()
