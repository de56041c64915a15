// Locking all memory does not fill what the translator has only reserved.
#include "check.h"

#include <sys/resource.h>

int main(void) {
    struct rusage usage;
    mlockall(MCL_CURRENT | MCL_FUTURE);
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 200 * 1024);
}
