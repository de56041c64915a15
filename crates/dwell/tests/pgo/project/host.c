// `host LIBRARY CALLS` loads the library, calls it, unloads it, and ends without a word to it.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_LAZY | RTLD_LOCAL);
    void (*in_library)(void) = dlsym(library, "in_library");
    for (long calls = atol(words[2]); calls > 0; calls--) in_library();
    _exit(dlclose(library));
}
