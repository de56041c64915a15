// Threads that hold the locks of the unwinder and the dynamic loader, and wait inside C++ frames.
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdexcept>
#include <thread>

namespace demo {
template <typename Step> struct Repeater {
    __attribute__((noinline)) static void run(Step step) {
        auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(400);
        while (std::chrono::steady_clock::now() < end) step();
    }
};

__attribute__((noinline)) void wait_for_nothing(int milliseconds) {
    std::mutex mutex;
    std::unique_lock<std::mutex> lock(mutex);
    std::condition_variable().wait_for(lock, std::chrono::milliseconds(milliseconds));
}
}

void throw_one() {
    try {
        throw std::runtime_error("");
    } catch (const std::exception &) {
    }
}

void load_one() { dlclose(dlopen("libresolv.so.2", RTLD_NOW)); }

void trace_one() {
    void *frames[32];
    backtrace(frames, 32);
}

int main() {
    auto run = demo::Repeater<void (*)()>::run;
    std::thread threads[] = {std::thread(run, throw_one), std::thread(run, load_one), std::thread(run, trace_one)};
    demo::wait_for_nothing(400);
    for (auto &thread : threads) thread.join();
}
