// A library is unloaded, and another takes its addresses.
#include "check.h"

#include <dlfcn.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen("libm.so.6", RTLD_LAZY);
        CHECK(((double (*)(double))dlsym(library, "cbrt"))(8) == 2 && dlclose(library) == 0);
        library = dlopen("libresolv.so.2", RTLD_LAZY);
        CHECK(((unsigned (*)(const char *))dlsym(library, "ns_get16"))("\1\2") == 258 && dlclose(library) == 0);
    }
}
