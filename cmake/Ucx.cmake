# Finds an installation of UCX, and builds the component for one.
include_guard(GLOBAL)

# Sets RESULT to the newer of the library's libibverbs and the one that the InfiniBand module beside
# LIBUCT loads. Their real files are named for their versions.
function(uctud_choose_verbs libuct result)
    set(${result} ${UCTUD_IBVERBS} PARENT_SCOPE)
    cmake_path(REPLACE_FILENAME libuct ucx/libuct_ib.so.0 OUTPUT_VARIABLE module)
    execute_process(COMMAND ldd ${module} OUTPUT_VARIABLE libraries ERROR_QUIET)
    if(NOT libraries MATCHES "libibverbs[^ ]* => (/[^\n]*) \\(")
        return()
    endif()
    cmake_path(SET verbs NORMALIZE ${CMAKE_MATCH_1})
    file(REAL_PATH ${verbs} theirs)
    file(REAL_PATH ${UCTUD_IBVERBS} ours)
    string(REGEX REPLACE ".*\\.so\\." "" theirs ${theirs})
    string(REGEX REPLACE ".*\\.so\\." "" ours ${ours})
    if(theirs VERSION_GREATER_EQUAL ours)
        set(${result} ${verbs} PARENT_SCOPE)
    endif()
endfunction()

# Defines NAME::headers, NAME::uct and NAME::ucp for the UCX in PREFIX, or the system's if that is
# empty. The global properties NAME_minor, NAME_headers and NAME_libraries say which and where it is.
# Sets the variable PROBLEM if it is missing, or a release that the component does not know.
function(uctud_find_ucx name prefix problem)
    set(${problem} "" PARENT_SCOPE)
    foreach(variable where headers libucs libuct libucp)
        unset(${variable})
    endforeach()
    if(prefix)
        set(where PATHS ${prefix} NO_DEFAULT_PATH)
    endif()
    find_path(headers uct/api/version.h PATH_SUFFIXES include ${where} NO_CACHE)
    foreach(library ucs uct ucp)
        find_library(lib${library} ${library} PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE}
                     ${where} NO_CACHE)
    endforeach()
    if(NOT (headers AND libucs AND libuct AND libucp))
        set(${problem} "UCX's headers and libraries were not found" PARENT_SCOPE)
        return()
    endif()

    add_library(${name}::headers INTERFACE IMPORTED GLOBAL)
    target_include_directories(${name}::headers INTERFACE ${headers})
    add_library(${name}::uct INTERFACE IMPORTED GLOBAL)
    target_link_libraries(${name}::uct INTERFACE ${libuct} ${libucs} ${name}::headers)
    add_library(${name}::ucp INTERFACE IMPORTED GLOBAL)
    target_link_libraries(${name}::ucp INTERFACE ${libucp} ${name}::uct)

    uctud_choose_verbs(${libuct} verbs)
    set_property(GLOBAL PROPERTY ${name}_verbs "${verbs}")

    file(STRINGS ${headers}/uct/api/version.h version REGEX "define UCT_VERNO_M(AJ|IN)OR")
    string(REGEX MATCHALL "[0-9]+" version "${version}")
    list(GET version 1 minor)
    cmake_path(GET libuct PARENT_PATH libraries)
    foreach(property minor headers libraries)
        set_property(GLOBAL PROPERTY ${name}_${property} ${${property}})
    endforeach()
    list(JOIN version . version)
    file(STRINGS ${PROJECT_SOURCE_DIR}/src/ucx/private_abi.h known REGEX "^ +Release{[0-9]+,")
    list(TRANSFORM known REPLACE "^ +Release{([0-9]+),.*" "1.\\1")
    if(NOT version IN_LIST known)
        list(GET known 0 first)
        list(GET known -1 last)
        set(${problem} "this is UCX ${version}; use ${first} to ${last}, or the libfabric provider"
            PARENT_SCOPE)
    endif()
endfunction()

# What both files of a component share. Neither links UCX; see libuct.h.
function(uctud_add_ucx_file target ucx folder source)
    file(GLOB sources CONFIGURE_DEPENDS ${source}/*.cc)
    add_library(${target} SHARED ${sources})
    set_target_properties(${target} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder} BUILD_WITH_INSTALL_RPATH ON
        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${source}/exports.map)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${target} PRIVATE ${ucx}::headers ${CMAKE_DL_LIBS})
    target_link_options(${target} PRIVATE LINKER:-z,nodelete
                        LINKER:--version-script=${source}/exports.map)
    # Clang's sanitizers leave symbols undefined.
    if(NOT UCTUD_SANITIZE)
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
endfunction()

# Builds lib/FOLDER/libuct_uctud.so.0, the only name that UCX loads, for the installation UCX; and
# beside it TARGET_component, which that loads in turn.
function(uctud_add_ucx_component target ucx folder)
    find_package(Boost 1.74 CONFIG REQUIRED)
    set(component ${target}_component)
    uctud_add_ucx_file(${component} ${ucx} ${folder} ${PROJECT_SOURCE_DIR}/src/ucx)
    uctud_build_as_one(${component})
    set_target_properties(${component} PROPERTIES OUTPUT_NAME uctud_component INSTALL_RPATH "$ORIGIN/..")
    target_link_libraries(${component} PRIVATE uct_ud::uct_ud Boost::headers)
    # A process gets one libibverbs, which must be new enough for the library and for UCX's modules.
    # UCX loads plug-ins before those, so the one that is named here comes first.
    get_property(verbs GLOBAL PROPERTY ${ucx}_verbs)
    target_link_libraries(${component} PRIVATE -Wl,--push-state,--no-as-needed ${verbs} -Wl,--pop-state)
    cmake_path(GET verbs PARENT_PATH verbs_folder)
    if(NOT verbs_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        set_property(TARGET ${component} APPEND PROPERTY INSTALL_RPATH ${verbs_folder})
    endif()

    uctud_add_ucx_file(${target} ${ucx} ${folder} ${PROJECT_SOURCE_DIR}/src/ucx/loader)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME uct_uctud SOVERSION 0)
    target_compile_definitions(${target} PRIVATE UCTUD_COMPONENT="libuctud_component.so")
    target_compile_options(${target} PRIVATE -fno-exceptions)
    target_link_options(${target} PRIVATE LINKER:--as-needed)
    add_dependencies(${target} ${component})
endfunction()
