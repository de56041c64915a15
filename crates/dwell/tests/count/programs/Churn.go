// Goroutines that are preempted by signals, grow their stacks and make garbage.
package main

import "fmt"

//go:noinline
func step(sum int, kept []*int) (int, []*int) {
	next := (sum*31 + len(kept)) % 1000003
	return next, append(kept, &next)
}

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func main() {
	results := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go func(sum int) {
			var kept []*int
			for turn := 0; turn < 100000; turn++ {
				sum, kept = step(sum, kept)
			}
			results <- sum + depth(50000)
		}(worker)
	}
	fmt.Println(<-results + <-results + <-results + <-results)
}
