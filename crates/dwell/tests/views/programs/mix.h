static inline __attribute__((always_inline)) unsigned long mix(unsigned long state) {
    for (int round = 0; round < 1000000; round++)
        state = state * 6364136223846793005u + (state >> 29);
    return state;
}
