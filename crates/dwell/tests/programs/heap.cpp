// Every form of `new`, as a program or as a plugin. PLUGIN names the function that a plugin exports.
#include <new>
#include <vector>

template <typename T> T *keep(T *block) {
    __asm__ volatile("" : "+r"(block)::"memory");
    return block;
}

struct alignas(128) Wide {
    char bytes[384];
};

extern "C" __attribute__((noinline)) void every_new() {
    delete keep(new int);
    delete[] keep(new char[1000]);
    delete keep(new (std::nothrow) long);
    delete keep(new Wide);
    delete[] keep(new Wide[2]);
    ::operator delete(keep(::operator new(0)));
    keep(new char[77]);
}

extern "C" __attribute__((noinline)) void after_failure() {
    try {
        volatile std::size_t absurd = ~0ul / 4;
        keep(new char[absurd]);
    } catch (const std::bad_alloc &) {
    }
    std::vector<char> numbers(4321);
    keep(numbers.data());
}

#ifdef PLUGIN
extern "C" void PLUGIN() {
    every_new();
    after_failure();
}
#else
int main(int argc, char **) {
    every_new();
    if (argc > 1) after_failure();
}
#endif
