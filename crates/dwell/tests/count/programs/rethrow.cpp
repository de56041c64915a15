// An exception passes a destructor, is caught and thrown again. What follows must not be charged to the throwers.
#include <cstdio>
#include <stdexcept>

#include "../hazards/check.h"

extern "C" {
ASM(inside, "1: dec rdi\n jnz 1b\n ret");
ASM(after, "1: dec rdi\n jnz 1b\n ret");

struct Guard {
    ~Guard() { inside(1000); }
};

OPAQUE void thrower() { throw std::runtime_error("thrown"); }

OPAQUE void rethrower() {
    try {
        Guard guard;
        thrower();
    } catch (...) {
        throw;
    }
}
}

int main() {
    for (int turn = 0; turn < 10; turn++) {
        try {
            rethrower();
        } catch (const std::exception &error) {
            after(1000000);
            puts(error.what());
        }
    }
}
