// The component is compiled in, so this stands in for its loader.
#include "ucx/found_ucx.h"

#include <uct/api/uct.h>

namespace {

[[gnu::constructor]] void join_linked_ucx() {
    const char* const libuct = uct_ud::ucx::file_of(dlsym(RTLD_NEXT, "uct_query_components"));
    uctud_join_ucx({dlopen(libuct, RTLD_LAZY), {UCT_VERNO_MAJOR, UCT_VERNO_MINOR, 0}});
}

}  // namespace
