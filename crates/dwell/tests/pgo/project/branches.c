// Loops, a jump table, a tail call and a call through a pointer, each taken a different number of times.
static volatile long sink;

__attribute__((noinline)) long halve(long value) { return value / 2; }
__attribute__((noinline)) long triple(long value) { return 3 * value + 1; }

__attribute__((noinline)) long classify(long value) {
    long (*volatile step)(long) = value % 2 ? triple : halve;
    switch (value * value % 11) {
    case 0: sink += 3; break;
    case 1: return halve(value);
    case 3: sink ^= step(value); break;
    case 4: while (value % 7) sink = value++; break;
    case 5: sink *= 5; break;
    case 9: if (value > 700) sink--;
    }
    return sink;
}

int main(void) {
    for (long value = 0; value < 1000; value++) classify(value);
    return 0;
}
