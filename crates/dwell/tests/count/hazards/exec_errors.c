// A failed exec returns the kernel's error, and a script gets its interpreter's arguments.
#include "check.h"

static int try(const char *text, int mode) {
    unlink("script");
    int file = open("script", O_WRONLY | O_CREAT, mode);
    CHECK(write(file, text, strlen(text)) >= 0 && close(file) == 0);
    execl("./script", "ignored", "last", NULL);
    return errno;
}

int main(void) {
    CHECK(execl("/no/such/program", "x", NULL) < 0 && errno == ENOENT && execl("/", "x", NULL) < 0 && errno == EACCES);
    CHECK(try("#!/bin/sh\n", 0644) == EACCES && try("no header", 0755) == ENOEXEC && try("", 0755) == ENOEXEC);
    CHECK(try("#!/no/such/program\n", 0755) == ENOENT && try("#!./script\n", 0755) == ELOOP);
    CHECK(try("#! /bin/echo  one  argument \nrest", 0755) == 0);
}
