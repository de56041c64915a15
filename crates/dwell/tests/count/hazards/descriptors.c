// A program that closes every descriptor can still open the lowest, fork and exec.
#include "check.h"

int main(int count, char **arguments) {
    if (count > 1) return 7;
    for (int descriptor = 3; descriptor < 2000; descriptor++) close(descriptor);
    closefrom(3);
    CHECK(open("/dev/null", O_RDONLY) == 3);
    pid_t child = fork();
    if (child == 0) execl(arguments[0], arguments[0], "child", NULL);
    CHECK(status_of(child) == 7);
}
