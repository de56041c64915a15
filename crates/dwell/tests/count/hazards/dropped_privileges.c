// A program gives up root, and then starts a thread and another program.
#include "check.h"

static void *nothing(void *argument) { return argument; }

int main(void) {
    pthread_t thread;
    CHECK(getuid() != 0 || setuid(65534) == 0);
    CHECK(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(system("exit 5") == 5 << 8);
}
