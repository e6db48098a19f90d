# Finds an installation of UCX, and builds the component for one.
include_guard(GLOBAL)

# Sets RESULT to the libibverbs that the InfiniBand module beside LIBUCT loads, or to nothing.
function(uctud_find_verbs_of_ucx libuct result)
    cmake_path(REPLACE_FILENAME libuct ucx/libuct_ib.so.0 OUTPUT_VARIABLE module)
    execute_process(COMMAND ldd ${module} OUTPUT_VARIABLE libraries ERROR_QUIET)
    set(verbs "")
    if(libraries MATCHES "libibverbs[^ ]* => (/[^\n]*) \\(")
        cmake_path(SET verbs NORMALIZE ${CMAKE_MATCH_1})
    endif()
    set(${result} "${verbs}" PARENT_SCOPE)
endfunction()

# Defines NAME::uct and NAME::ucp for the UCX in PREFIX, or the system's if that is empty.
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

    add_library(${name}::uct INTERFACE IMPORTED GLOBAL)
    target_include_directories(${name}::uct INTERFACE ${headers})
    target_link_libraries(${name}::uct INTERFACE ${libuct} ${libucs})
    add_library(${name}::ucp INTERFACE IMPORTED GLOBAL)
    target_link_libraries(${name}::ucp INTERFACE ${libucp} ${name}::uct)

    uctud_find_verbs_of_ucx(${libuct} verbs)
    set_property(GLOBAL PROPERTY ${name}_verbs "${verbs}")

    file(STRINGS ${headers}/uct/api/version.h version REGEX "define UCT_VERNO_M(AJ|IN)OR")
    string(REGEX MATCHALL "[0-9]+" version "${version}")
    list(JOIN version . version)
    file(STRINGS ${PROJECT_SOURCE_DIR}/src/ucx/private_abi.h known REGEX "^ +Release{[0-9]+,")
    list(TRANSFORM known REPLACE "^ +Release{([0-9]+),.*" "1.\\1")
    if(NOT version IN_LIST known)
        list(JOIN known ", " known)
        set(${problem} "this is UCX ${version}, and the known releases are ${known}; see docs/ucx.md"
            PARENT_SCOPE)
    endif()
endfunction()

# Builds lib/FOLDER/libuct_uctud.so.0 for the installation UCX. UCX loads no other name.
function(uctud_add_ucx_component target ucx folder)
    find_package(Boost 1.74 CONFIG REQUIRED)
    set(source ${PROJECT_SOURCE_DIR}/src/ucx)
    file(GLOB sources CONFIGURE_DEPENDS ${source}/*.cc)
    add_library(${target} SHARED ${sources})
    uctud_build_as_one(${target})
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME uct_uctud SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder}
        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${source}/exports.map
        INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
    target_include_directories(${target} PRIVATE ${source}/..)
    target_link_libraries(${target} PRIVATE uct_ud::uct_ud ${ucx}::uct Boost::headers ${CMAKE_DL_LIBS})
    # UCX loads plug-ins before its own modules, and a process gets one libibverbs. Naming UCX's here
    # loads it ahead of the library's, which may be too old for those modules.
    get_property(verbs GLOBAL PROPERTY ${ucx}_verbs)
    if(verbs)
        target_link_libraries(${target} PRIVATE
                              -Wl,--push-state,--no-as-needed ${verbs} -Wl,--pop-state)
        cmake_path(GET verbs PARENT_PATH verbs_folder)
        if(NOT verbs_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
            set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${verbs_folder})
        endif()
    endif()
    # Lazy binding lets it load into another release of UCX, to say that it cannot run there.
    target_link_options(${target} PRIVATE LINKER:-z,lazy,-z,nodelete
                        LINKER:--version-script=${source}/exports.map)
endfunction()
