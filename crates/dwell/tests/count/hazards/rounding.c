// The rounding mode and the x87 stack are the program's, and a handler starts with the defaults.
// flags: -lm
#include "check.h"

#include <fenv.h>

static void inside(int signal, siginfo_t *info, void *context) { CHECK(fegetround() == FE_TONEAREST); }

int main(void) {
    volatile long double third = 1;
    on(SIGUSR1, inside, 0);
    fesetround(FE_UPWARD);
    raise(SIGUSR1);
    third /= 3;
    printf("%d %.25Lf %a\n", fegetround() == FE_UPWARD, third, (double)third);
}
