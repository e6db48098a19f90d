/* Stands in for libucp beside another release's libuct, which then looks like a snapshot. */
#include <stdlib.h>

void ucp_get_version(unsigned* major, unsigned* minor, unsigned* patch) {
    *major = 1;
    *minor = (unsigned)atoi(getenv("TEST_MINOR"));
    *patch = 0;
}
