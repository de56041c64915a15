// A hot loop under a known caller. Built with cgo.go, the loop is in C.
package main

import (
	"fmt"
	"time"
)

var sink uint64

var loop = func() { sink += mix(sink) }

// Small enough to be inlined.
func mix(value uint64) uint64 {
	for round := 0; round < 100000; round++ {
		value = value*6364136223846793005 + 1
	}
	return value
}

//go:noinline
func hot() {
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		loop()
	}
}

//go:noinline
func caller() {
	hot()
	fmt.Print("")
}

func main() { caller() }
