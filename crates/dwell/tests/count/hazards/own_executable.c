// /proc/self/exe is the program, to read and to run.
#include "check.h"

#include <sys/stat.h>

int main(int count, char **arguments) {
    char path[4096] = {0};
    struct stat named, opened;
    CHECK(readlink("/proc/self/exe", path, sizeof path) > 0 && strcmp(path, realpath("/proc/self/exe", NULL)) == 0);
    CHECK(stat(path, &named) == 0 && fstat(open("/proc/self/exe", O_RDONLY), &opened) == 0 && named.st_ino == opened.st_ino);
    printf("%s %d\n", path, count);
    fflush(stdout);
    if (count == 1) execl("/proc/self/exe", "again", "once", NULL);
}
