/* With optimisation, UCX's caller seems to be this library's. */
#include <uct/api/uct.h>

static uct_component_h* components;
static unsigned count;

ucs_status_t query(void) { return uct_query_components(&components, &count); }
