// Runs the SQL on standard input against an in-memory database.
#include <stdio.h>
#include "sqlite3.h"

int main(void) {
    static char script[1 << 20];
    sqlite3 *database;
    char *error = NULL;
    fread(script, 1, sizeof script - 1, stdin);
    sqlite3_open(":memory:", &database);
    sqlite3_exec(database, script, NULL, NULL, &error);
    if (error) fprintf(stderr, "%s\n", error);
    return error != NULL;
}
